package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rotator/integration/lab/images"
	"rotator/integration/lab/labtest"
)

// The scraper stays in the group that is replaced last, so that it meets new kubelets from an old node.
const scraperManifest = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: scraper, namespace: samples}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scraper}
rules:
- {apiGroups: [""], resources: [nodes, nodes/metrics], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: scraper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scraper}
subjects:
- {kind: ServiceAccount, name: scraper, namespace: samples}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scraper, namespace: samples}
spec:
  selector:
    matchLabels: {app: scraper}
  template:
    metadata:
      labels: {app: scraper}
    spec:
      serviceAccountName: scraper
      terminationGracePeriodSeconds: 5
      nodeSelector: {topology.kubernetes.io/zone: us-east-1b}
      containers:
      - {name: client, image: "` + images.Client + `", imagePullPolicy: Never, args: [--scrape]}
`

// startScraper adds a pod that dials kubelets. The lab counts what they, or it, refuse.
func startScraper(t *testing.T, l *labtest.Lab) {
	t.Helper()
	l.MustRun("kubectl", "create", "--validate=false", "-f", tempFile(t, scraperManifest))
	expectScraped(l, "before the rotation")
}

// expectScraped waits until that pod has had an answer from every machine that runs now.
func expectScraped(l *labtest.Lab, when string) {
	since := "--since-time=" + time.Now().Add(time.Second).Format(time.RFC3339)
	l.Eventually(time.Minute, func() error {
		logs := l.Run("kubectl", "--kubeconfig", l.Dir.AdminKubeconfig(), "-n", "samples", "logs", since, "deployment/scraper")
		for _, instance := range l.Report().Instances {
			if instance.Terminated.IsZero() && !strings.Contains(logs.Stdout, "scraped "+instance.ID) {
				return fmt.Errorf("%s, the kubelet of %s has not been scraped: %+v", when, instance.ID, logs)
			}
		}
		return nil
	})
}
