#!/usr/bin/env bash
# For a cancelled job: waits until rotator has ended an update that it began, and released its lease.
set -euo pipefail

[ -f "$RUNNER_TEMP/rotator.pid" ] || exit 0
pid=$(<"$RUNNER_TEMP/rotator.pid")
# The name tells it from a later process with its ID. In a container nothing may reap it, so a zombie has ended.
while [[ $(cat "/proc/$pid/stat" 2>/dev/null) == "$pid (rotator) "[!Z]* ]]; do
	kill "$pid" 2>/dev/null || true
	sleep 0.5
done
tail --lines 20 "$RUNNER_TEMP/rotator.log"
