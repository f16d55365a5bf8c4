# Keeps the certificate in $CA in the kubelet's client CA file, which the kubelet reloads. With no $CA, it puts the file back as it was.
set -eu
file=$1
kept=$file.before-rotator
trap 'exit 0' TERM
while :; do
	now=$(cat "$file")
	if [ -d "${file%/*}/kube-apiserver" ]; then
		: # a master whose Node has yet to get its label: its API server reads this file too
	elif [ -z "$CA" ]; then
		[ ! -e "$kept" ] || mv "$kept" "$file"
	elif [ "${now#*"$CA"}" = "$now" ]; then
		[ -e "$kept" ] || { cp -p "$file" "$file.next" && mv "$file.next" "$kept"; }
		cp -p "$file" "$file.next"
		printf '\n%s\n' "$CA" >>"$file.next"
		mv "$file.next" "$file"
	fi
	: >"$2"
	sleep 5 &
	wait $!
done
