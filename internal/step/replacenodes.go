package step

import (
	"context"
	"sync"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// replaceNodes replaces the stale ones within the budget, drained: first those of groups, then Karpenter's.
func replaceNodes(ctx context.Context, t *Tools, at phases.Trust) error {
	if t.SparesDrifted() && !t.Course.Direction().SparesNodes(at) { // this is the one roll
		if err := endHold(ctx, t); err != nil {
			return err
		}
	}
	roster, err := t.Survey.All(ctx, at)
	if err != nil {
		return err
	}
	due := where(roster.Machines, func(machine roll.Machine) bool {
		return !isMaster(machine) && machine.Stale != "" && !t.isHeld(machine)
	})
	if err := finding.Refusal("replace nodes", check.BarePodsOn(t.Course, t.API, due)); err != nil {
		return err
	}
	if len(due) > 0 {
		if err := t.awaitClocks(ctx); err != nil {
			return err
		}
	}
	confine := sync.OnceFunc(func() {
		if at == phases.NodesNarrowed && t.Course.Direction().SparesNodes(phases.Staged) {
			t.confinePatch(ctx)
		}
	})
	roller := t.roller(at)
	roller.Meanwhile = confine
	if err := roller.Nodes(ctx, roster); err != nil {
		return err
	}
	// Even a NodePool with no node must be right for its next.
	if err := awaitNodePools(ctx, t, at); err != nil {
		return err
	}
	if UsesKarpenter(roster) {
		confine() // in case no group had a node to replace
		if err := t.roller(at).NodeClaims(ctx); err != nil {
			return err
		}
	}
	return heldMachines(ctx, t, at, false)
}
