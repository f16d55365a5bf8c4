package trust

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/pkg/phases"
)

var (
	change   = checkpoint.KeyChange{From: "old", Old: []string{"old"}, New: "new"}
	forward  = Direction{OutgoingSigned: true}
	back     = Direction{Back: true, OutgoingSigned: true}
	graceful = []phases.Trust{phases.Staged, phases.Promoted, phases.NodesNarrowed, phases.Final}
)

func held(signer string, trusted ...string) checkpoint.Holding {
	return checkpoint.Holding{Signer: signer, Trusted: trusted}
}

// turnedAround is a rollback that began once so many phases were done.
func turnedAround(done int, promoted bool) Direction {
	state := &checkpoint.State{Rollback: &checkpoint.Rollback{Promoted: promoted}}
	for _, name := range phases.Graceful.Names()[:done] {
		state.Audit.Earlier = append(state.Audit.Earlier, checkpoint.Phase{Name: name, FinishedAt: time.Now()})
	}
	return DirectionOf(state)
}

func TestWhoSignsAndIsTrustedAlongTheWay(t *testing.T) {
	for name, test := range map[string]struct {
		direction Direction
		want      string
	}{
		"forward":             {DirectionOf(&checkpoint.State{}), "old[new old] new[new old] new[new old] new[new] "},
		"back inside stage":   {turnedAround(0, false), "old[old] old[old] old[old] old[old] "},
		"back after stage":    {turnedAround(1, false), "old[old new] old[old new] old[old new] old[old] "},
		"back inside promote": {turnedAround(1, true), "old[old new] old[old new] old[old new] old[old] "},
		"back after promote":  {turnedAround(2, true), "new[old new] old[old new] old[old new] old[old] "},
	} {
		var got string
		for _, at := range graceful {
			signer, trusted := test.direction.Swap(change).At(at)
			got += fmt.Sprintf("%s%v ", signer, trusted)
		}
		if got != test.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatAMachineLacks(t *testing.T) {
	const master, node = true, false
	for _, test := range []struct {
		direction Direction
		master    bool
		held      checkpoint.Holding
		at        phases.Trust
		want      string
	}{
		{forward, node, held("old", "old"), phases.Staged, "does not trust the incoming ca"},
		{forward, node, held("old", "old", "new"), phases.Staged, ""},
		{forward, master, held("new", "old", "new"), phases.Staged, "uses the incoming ca too early"},
		{forward, master, held("old", "old", "new"), phases.Promoted, "uses the outgoing ca"},
		{forward, node, held("old", "old", "new"), phases.Promoted, ""},
		{forward, node, held("old", "old", "new"), phases.NodesNarrowed, "uses the outgoing ca"},
		{forward, node, held("new", "new"), phases.NodesNarrowed, ""},
		{forward, master, held("new", "new"), phases.NodesNarrowed, "lost the outgoing ca too early"},
		{forward, master, held("new", "old", "new"), phases.Final, "trusts the outgoing ca"},
		{forward, node, held("new", "new", "a stranger"), phases.Final, "trusts the outgoing ca"},
		{back, node, held("new", "new"), phases.Staged, "does not trust the incoming ca"},
		{back, master, held("old", "old", "new"), phases.Staged, ""},
		{back, master, held("old", "old"), phases.Final, ""},
	} {
		if got := test.direction.Swap(change).Lacks("ca", test.held, test.master, test.at); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

// The first invariant: machines of two neighbouring points run side by side, so each must trust the other's signer.
func TestNeighbouringPointsTrustEachOther(t *testing.T) {
	for _, direction := range []Direction{forward, back, turnedAround(1, false), turnedAround(1, true)} {
		swap := direction.Swap(change)
		for i := range graceful[1:] {
			signerA, trustedA := swap.At(graceful[i])
			signerB, trustedB := swap.At(graceful[i+1])
			if !slices.Contains(trustedA, signerB) || !slices.Contains(trustedB, signerA) {
				t.Errorf("%+v: %s and %s refuse each other", direction, graceful[i], graceful[i+1])
			}
			if lacks := swap.Lacks("ca", held(signerB, trustedB...), true, graceful[i+1]); lacks != "" {
				t.Errorf("%+v: a master that booted at %s %s", direction, graceful[i+1], lacks)
			}
		}
	}
}
