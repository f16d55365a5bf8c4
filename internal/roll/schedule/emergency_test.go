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
		batch, outcome := e.NextNodes(&w.Picture, allowed)
		if !slices.Equal(IDs(batch), want) || describe(outcome) == "done" {
			t.Fatalf("got %v, want %v; %s", IDs(batch), want, describe(outcome))
		}
		for _, machine := range batch {
			w.terminate(machine.ID)
		}
		e.Terminated(batch)
	}
}

func TestOnlyTheFirstMasterOfAnEmergencyNeedsAPermit(t *testing.T) {
	w, e := masters(3), Emergency{}
	if _, outcome := e.NextMaster(&w.Picture, stopped); describe(outcome) != "stand by" {
		t.Errorf("the first: %s", describe(outcome))
	}
	w.terminate("a0")
	if next, _ := e.NextMaster(&w.Picture, stopped); !slices.Equal(IDs(next), []string{"b0"}) {
		t.Errorf("the second: %v", IDs(next))
	}
}

func TestANodeIsDeadOnlyOnceItsInstanceHasStopped(t *testing.T) {
	w := newWorld("0", "1").with("a", kops.Node, 3, 0)
	w.machine("a0").State, w.machine("a1").State = cloud.Terminating, cloud.Terminated
	if got := w.DeadNodes(); !slices.Equal(got, []string{"a1"}) {
		t.Errorf("got %v", got)
	}
}
