package schedule

import (
	"slices"
	"testing"

	"rotator/internal/kops"
	"rotator/pkg/cloud"
)

func TestAnEmergencyTerminatesCriticalNodesFirstInBatches(t *testing.T) {
	w, e := newWorld("0", "40%").with("a", kops.Node, 5, 0), Emergency{Critical: []string{"a3"}}
	for _, want := range [][]string{{"a3", "a0"}, {"a1", "a2"}, {"a4"}, {}} {
		batch, outcome := e.NextNodes(&w.Picture)
		if !slices.Equal(IDs(batch), want) || describe(outcome) == "done" {
			t.Fatalf("got %v, want %v; %s", IDs(batch), want, describe(outcome))
		}
		for _, machine := range batch {
			w.terminate(machine.ID)
		}
		e.Terminated(batch)
	}
}

func TestANodeIsDeadOnlyOnceItsInstanceHasStopped(t *testing.T) {
	w := newWorld("0", "1").with("a", kops.Node, 3, 0)
	w.machine("a0").State, w.machine("a1").State = cloud.Terminating, cloud.Terminated
	if got := w.DeadNodes(); !slices.Equal(got, []string{"a1"}) {
		t.Errorf("got %v", got)
	}
}
