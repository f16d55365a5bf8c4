#!/usr/bin/env bash
# Rotates a lab under traffic, and shows that the old credentials are dead.
set -euo pipefail
bin=$(cd "$(dirname "$0")/../bin" && pwd)
work=$(mktemp -d)
trap '"$bin/lab" down --dir "$work/lab"; rm -rf "$work"' EXIT
say() { printf '\n== %s\n\n' "$*"; }

say "Starting a lab: three real control planes, three simulated nodes, simulated AWS"
"$bin/lab" up --dir "$work/lab" --masters 3 --nodes 3
# shellcheck source=/dev/null
. "$work/lab/env"
PATH=$bin:$PATH

say "Keeping a user's certificate and a service account's token from before"
rotator kubeconfig --user ada >"$work/certificate"
rotator kubeconfig --service-account default/default >"$work/token"
for credential in certificate token; do
	# On a line of its own, so that a refusal ends the demo.
	name=$(kubectl --kubeconfig "$work/$credential" auth whoami -o 'jsonpath={.status.userInfo.username}')
	echo "$credential: accepted as $name"
done

say "rotator rotate    (the dry run)"
rotator rotate

say "rotator rotate --yes"
rotator rotate --yes

say "The same two credentials, with the new CA so that they reach the server"
rotator ca-bundle >"$work/ca.crt"
for credential in certificate token; do
	if answer=$(kubectl --kubeconfig "$work/$credential" --certificate-authority "$work/ca.crt" get --raw /api 2>&1); then
		echo "$credential: STILL ACCEPTED" >&2
		exit 1
	fi
	echo "$credential: $answer"
	if [[ $answer != *"logged in"* && $answer != *Unauthorized* ]]; then
		echo "$credential: that is not a refusal by the server, so it proves nothing" >&2
		exit 1
	fi
done

say "What the cluster's own clients went through"
"$bin/lab" report --dir "$work/lab" | grep -E '"(requests|auth_failures|unavailable|token_secret_gap|masters|nodes)":'
