package integration

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
	"rotator/internal/report"
)

// hiddenCopies takes the CA as DER in base64, and a static token in base64.
const hiddenCopies = `
apiVersion: v1
kind: ConfigMap
metadata: {name: der, namespace: default}
binaryData: {ca: "%[1]s"}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: default}
spec:
  automountServiceAccountToken: false
  containers: [{name: main, image: localhost/app:1, env: [{name: CA, value: "%[1]s"}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: localhost/app:1, command: [serve, "--ca=%[1]s"]}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: default}
spec:
  schedule: "0 0 * * *"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          initContainers: [{name: login, image: localhost/app:1, args: ["%[2]s"]}]
          containers: [{name: main, image: localhost/app:1}]
`

func TestTheFirstDryRunFindsHiddenCopies(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	block, _ := pem.Decode(must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t).Bundle())
	ca, token := must(x509.ParseCertificate(block.Bytes))(t), must(l.Store.Secret(t.Context(), "admin"))(t)
	apply(t, l, fmt.Sprintf(hiddenCopies, base64.StdEncoding.EncodeToString(ca.Raw), base64.StdEncoding.EncodeToString(token)))

	const copiedToken = "distrust: CronJob default/nightly login's args has the static token admin"
	for args, want := range map[string][]string{
		"rotate -o json --only tokens": {copiedToken},
		"rotate -o json": {
			"distrust: ConfigMap default/der ca has the outgoing kubernetes-ca alone",
			"distrust: Deployment default/web main's command has the outgoing kubernetes-ca alone",
			copiedToken,
			"distrust: Pod default/bare main's env CA has the outgoing kubernetes-ca alone",
		},
		"rotate -o json --node-rolls 2": {
			"promote: ConfigMap default/der ca has the outgoing kubernetes-ca alone",
			"promote: Deployment default/web main's command has the outgoing kubernetes-ca alone",
			"promote: Pod default/bare main's env CA has the outgoing kubernetes-ca alone",
			copiedToken,
		},
	} {
		var plan report.Plan
		if err := json.Unmarshal([]byte(l.Run("rotator", strings.Fields(args)...).Stdout), &plan); err != nil {
			t.Fatal(err)
		}
		var found []string
		for _, finding := range plan.Findings {
			for _, subject := range finding.Subjects {
				if finding.Code == "copied-credential" {
					found = append(found, fmt.Sprintf("%s: %s %s", finding.Phase, subject.Name, subject.Reason))
				}
			}
		}
		if !slices.Equal(found, want) {
			t.Errorf("rotator %s found %q", args, found)
		}
	}
}
