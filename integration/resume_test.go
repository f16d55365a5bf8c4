package integration

import (
	"net/http"
	"syscall"
	"testing"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

// moment is a line of progress.
type moment struct{ phase, text string }

// killAt runs a command again and again, each time from an empty home, and kills it at the next moment.
// Then it lets a last run finish.
func killAt(t *testing.T, l *labtest.Lab, moments []moment, args ...string) {
	t.Helper()
	for _, at := range moments {
		run := startRotator(t, l, args...)
		run.await(at.phase, at.text)
		run.signal(syscall.SIGKILL)
		run.exitCode()
		if status := statusOf(t, l); status.NextPhase != at.phase {
			t.Fatalf("killed in %s, yet the next phase is %q:\n%s", at.phase, status.NextPhase, &run.log)
		}
	}
	l.MustRun("rotator", args...)
	if status := statusOf(t, l); status.State != report.Finished || len(status.Runs) != len(moments)+1 {
		t.Errorf("the rotation is %s after %d runs", status.State, len(status.Runs))
	}
}

func TestGracefulKilledInEveryPhase(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 3})
	old, before := takeCredentials(t, l), keysetsByKops(t, l)

	killAt(t, l, []moment{
		{"stage", "keyset etcd-manager-ca-events"}, // some keysets have their new key and some do not
		{"promote", "terminated"},
		{"reissue", "for node groups"}, // the store has neither the old CA nor the bridge, and masters are held
		{"distrust", "running `kops update"},
		{"verify", "prove that"},
	}, "rotate", "--yes")

	expectUndisturbed(t, l, labreport.Replaced{Masters: 9, Nodes: 3})
	expectRotated(t, before, keysetsByKops(t, l))
	old.expect(t, l, http.StatusUnauthorized)
	expectNoPendingChanges(t, l)
}

func TestEmergencyKilledInEveryPhase(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 2})
	old, before := takeCredentials(t, l), keysetsByKops(t, l)

	killAt(t, l, []moment{
		{"regenerate", "keyset etcd-manager-ca-events"},
		{"masters", "terminated"},
		{"nodes", "terminated"},
		{"pods", "wrote the kOps secret"},
		{"verify", "prove that"},
	}, "rotate", "--yes", "--strategy", "emergency", "--master-interval", "1s", "--node-interval", "1s")

	expectReplaced(t, l, labreport.Replaced{Masters: 2, Nodes: 2})
	expectRotated(t, before, keysetsByKops(t, l))
	old.expect(t, l, http.StatusUnauthorized)
	expectRecovered(t, l)
}
