package integration

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

func TestOnlyOneRunActs(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 3})
	// The interval holds the run at a known place, with two nodes still to go.
	slowly := []string{"rotate", "--yes", "--only", "leaf-certs", "--node-interval", "1h"}

	first := startRotator(t, l, slowly...)
	first.await("stage", "of nodes-")
	l.Eventually(time.Minute, func() error { return replacedNodes(l, 1) })
	expectExit(t, l, exitLocked, "rotate --yes", "another run holds the lease", "--take-over")
	if status := statusOf(t, l); status.State != report.Running || status.LeaseHolder == "" {
		t.Errorf("the status is %s, held by %q", status.State, status.LeaseHolder)
	}

	interrupted := time.Now()
	first.signal(syscall.SIGINT)
	code := first.exitCode()
	if took := time.Since(interrupted); code != exitInterrupted || took > 2*time.Second {
		t.Errorf("after Ctrl-C it exited with %d in %v:\n%s", code, took, &first.log)
	}
	if status := statusOf(t, l); status.State != report.Stopped {
		t.Errorf("after Ctrl-C the status is %s", status.State)
	}

	frozen := startRotator(t, l, slowly...)
	frozen.await("stage", "replace nodes")
	frozen.signal(syscall.SIGSTOP)
	expectExit(t, l, exitDone, "rotate --yes")
	finished := checkpoint(t, l)
	frozen.signal(syscall.SIGCONT)
	// It may first notice either that its lease is too old, or that the checkpoint has changed.
	if code := frozen.exitCode(); code != exitFailed && code != exitLocked {
		t.Errorf("the thawed run exited with %d:\n%s", code, &frozen.log)
	}
	if finished != checkpoint(t, l) {
		t.Error("the thawed run wrote the checkpoint")
	}
	expectReplaced(t, l, labreport.Replaced{Masters: 1, Nodes: 3})
}

func replacedNodes(l *labtest.Lab, want int) error {
	if got := l.Report().Replaced.Nodes; got != want {
		return fmt.Errorf("%d nodes were replaced, want %d", got, want)
	}
	return nil
}
