package lab_test

import (
	"fmt"
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
)

const twoContainers = `{"spec": {"shareProcessNamespace": true, "containers": [
  {"name": "own", "image": "localhost/own:1", "imagePullPolicy": "Never", "args": ["--idle"]},
  {"name": "shell", "image": "localhost/own:1", "imagePullPolicy": "Never", "command": ["sleep", "3600"]}
]}}`

func TestRealKubelets(t *testing.T) {
	client := labtest.Binary(t, "lab") + "-client"
	l := labtest.Start(t, labtest.Options{Nodes: 1, Kubelets: true, Images: map[string]string{"localhost/own:1": client}})

	l.MustRun("kubectl", "run", "pair", "--image=unused", "--overrides="+twoContainers)
	l.MustRun("kubectl", "wait", "--for=condition=Ready", "pod/pair", "--timeout="+patience.String())
	if got := l.MustRun("kubectl", "exec", "pair", "-c", "shell", "--", "ps"); !strings.Contains(got, "/lab-client --idle") {
		t.Errorf("one container does not see the other's process:\n%s", got)
	}
	l.Eventually(patience, func() error {
		if got := l.MustRun("kubectl", "logs", "pair", "-c", "own"); !strings.Contains(got, "started") {
			return fmt.Errorf("the container's log is %q", got)
		}
		return nil
	})
	awaitTraffic(l)
	if got := l.Report(); got.AuthFailures != 0 {
		t.Errorf("failures in a healthy cluster: %+v", got.Failures)
	}

	// Deleting a service account revokes its tokens, which the containers go on using.
	l.MustRun("kubectl", "-n", "samples", "delete", "serviceaccount", "default")
	awaitFailure(l, report.AuthFailure, "pod samples/stateful-0", "401")
}
