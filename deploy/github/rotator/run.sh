#!/usr/bin/env bash
# Runs rotator with these arguments, config.yaml, and the flags in PACE and OVERRIDES.
# Its result becomes the job's summary.
set -euo pipefail
here=$(dirname "$0")

# Whoever may start a workflow types these two, so neither may bring a flag such as --yes or --hook.
pace='master-interval|node-interval|max-surge|max-unavailable|wait-timeout|wait-for-jobs|balancer-delay|boot-time'
overrides='apply-pending-changes|force-pods|abandon-nodes|abandon-copies|abandon-callers|revoke-external-tokens|allow-disruption|keep-published-keys|allow-unproven-servers'

flags=(--config "$here/config.yaml" --output markdown)
add() { # the input's name, its text, and the flags that it may hold
	local words word name
	read -rd '' -a words <<<"${2//$'\r'/ }" || true
	for word in "${words[@]}"; do
		word=${word#--}
		name=${word%%=*}
		if [[ ! ${name,,} =~ ^($3)$ ]]; then
			printf 'The input %s cannot hold %q. Give NAME or NAME=VALUE, with spaces only between flags, of: %s\n' "$1" "$name" "${3//|/ }" >&2
			exit 2
		fi
		flags+=("--$word")
	done
}
add pace "${PACE:-}" "$pace"
add overrides "${OVERRIDES:-}" "$overrides"

# A cancelled step is killed within 10 s, and an update of the cluster may take longer.
# So rotator runs beside the step, with none of its pipes, and stop.sh sees it out.
log=$RUNNER_TEMP/rotator.log
: >"$log"
rotator "$@" "${flags[@]}" </dev/null >>"$GITHUB_STEP_SUMMARY" 2>>"$log" &
pid=$!
echo "$pid" >"$RUNNER_TEMP/rotator.pid"
tail --lines +1 --follow --sleep-interval 0.2 --pid "$pid" "$log" &
follower=$!
trap 'kill "$pid" "$follower"; exit 130' INT TERM

code=0
wait "$pid" || code=$?
rm "$RUNNER_TEMP/rotator.pid"
wait "$follower"
if [ "$code" = 5 ] && [ -n "${PAUSE_IS_FINE:-}" ]; then
	echo "::warning::The rotation of $KOPS_CLUSTER_NAME has paused. The log says why; the next run goes on."
	exit 0
fi
exit "$code"
