#!/usr/bin/env bash
# Installs rotator, and kops if KOPS_URL is set, and gives the later steps this cluster's variables.
set -euo pipefail

if [[ ! $KOPS_CLUSTER_NAME =~ ^[a-z0-9][a-z0-9.-]*$ ]]; then
	echo "Name a cluster in lower case: by the input, or by the variable KOPS_CLUSTER_NAME or ROTATOR_CLUSTERS." >&2
	exit 2
fi
own=$(dirname "$0")/clusters/$KOPS_CLUSTER_NAME.env
if [ -f "$own" ]; then
	eval "$(tr -d '\r' <"$own")"
fi

download() { # FILE, and the prefix of the variables with its URL and its sum
	local url=${2}_URL sum=${2}_SHA256
	curl --fail --silent --show-error --location --retry 3 --output "$1" "${!url:?set the variable $url}"
	echo "${!sum:?set the variable $sum}  $1" | sha256sum --check --strict
}

mkdir -p "$RUNNER_TEMP/bin"
cd "$RUNNER_TEMP/bin"
download rotator.tar.gz ROTATOR
tar -xzf rotator.tar.gz rotator
if [ -n "${KOPS_URL:-}" ]; then
	download kops KOPS
	chmod +x kops
fi
pwd >>"$GITHUB_PATH"

if [ -n "${ROTATOR_KUBECONFIG:-}" ]; then
	echo "$ROTATOR_KUBECONFIG" >"$RUNNER_TEMP/kubeconfig"
	echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
fi
for name in AWS_REGION KOPS_STATE_STORE ROTATOR_ROLE_ARN ROTATOR_READ_ROLE_ARN; do
	echo "$name=${!name:-}" >>"$GITHUB_ENV"
done
