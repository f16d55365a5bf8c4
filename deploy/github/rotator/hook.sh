#!/bin/sh
# A sample hook. It keeps the kubeconfig of a deploy system valid through every phase.
set -eu
[ "$ROTATOR_EVENT" = phase-finished ] || exit 0
: "${GH_TOKEN:?set the secret ROTATOR_HOOK_TOKEN}"
kubeconfig=$(rotator kubeconfig --user deploy --group deployers --validity 400d)
printf '%s\n' "$kubeconfig" | gh secret set KUBECONFIG --repo example/deploy --env "$ROTATOR_CLUSTER"
