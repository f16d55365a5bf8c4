# Takes etcd's leaf keys off the volumes under $1, so that etcd-manager makes new ones on the next master.
# etcd reads them for every new connection. So they are kept in $2, which is memory, and put back
# if this machine still runs after $3 seconds.
set -eu
umask 077
volumes=$1 kept=$2 seconds=$3

# The key goes last and comes back first: etcd-manager could pair a new key with an old certificate.
take() {
	cp "$1.key" "$kept/$2.key"
	cp "$1.crt" "$kept/$2.crt"
	printf '%s\n' "$1" >"$kept/$2.path"
	rm "$1.crt" "$1.key"
}

# etcd-manager would die of half a file. One that it has made meanwhile stays.
put_back() {
	for note in "$kept"/*.path; do
		[ -f "$note" ] || continue
		read -r leaf <"$note"
		if [ -e "$leaf.key" ] && [ "$(cat "$leaf.key")" != "$(cat "${note%.path}.key")" ]; then
			continue
		fi
		for part in key crt; do
			[ ! -e "$leaf.$part" ] || continue
			cp "${note%.path}.$part" "$leaf.part"
			sync "$leaf.part"
			mv "$leaf.part" "$leaf.$part"
		done
	done
}
trap put_back EXIT
trap : TERM

count=0
for pki in "$volumes"/*/pki "$volumes"/disks/*/pki; do
	for key in "$pki"/*/peers/me.key "$pki"/*/clients/server.key; do
		[ -f "$key" ] && [ -f "${key%.key}.crt" ] || continue
		count=$((count + 1))
		take "${key%.key}" "$count"
		sync "${key%/*}"
	done
done
if [ "$count" = 0 ]; then
	echo "no volume under $volumes holds a key of etcd" >&2
	exit 1
fi
: >"$kept/taken"

# Only a shutdown signals sleep. The kubelet signals this shell alone, whether or not the machine goes.
sleep "$seconds" || trap - EXIT
