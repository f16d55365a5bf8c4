package step

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// UsesKarpenter reports whether any running machine belongs to no Auto Scaling group.
func UsesKarpenter(roster roll.Roster) bool {
	return slices.ContainsFunc(roster.Machines, func(machine roll.Machine) bool { return machine.Group == "" && machine.Alive() })
}

// awaitNodePools waits for kOps' add-on to hand Karpenter the new user data.
func awaitNodePools(ctx context.Context, t *Tools, at phases.Trust) error {
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		pools, err := t.Kube.NodePoolUserData(ctx)
		for _, name := range slices.Sorted(maps.Keys(pools)) {
			boot := observe.BootOf(pools[name]) // preflight has warned of one that cannot be read
			config, applied := t.Store.Configs[boot.InstanceGroup]
			stale := t.Credentials.Stale(t.Credentials.BootOf(kops.Node, observe.Launch{Boot: boot}), at)
			if boot.Flaw != nil || stale == "" && (!applied || boot.ConfigHash == config.Hash) {
				continue
			}
			return wait.State{
				For:  fmt.Sprintf("the EC2NodeClass of NodePool %s to get the new user data", name),
				Hint: "copy the group's new nodeup script from the state store into it",
			}, nil
		}
		return wait.State{}, err
	})
}

// holdDrift keeps Karpenter from replacing nodes while new ones may be unable to join.
func holdDrift(ctx context.Context, t *Tools) error {
	if !t.Course.Reaches(kops.Node) {
		return nil
	}
	t.DriftHeld = true
	return t.Kube.HoldDrift(ctx, true)
}

// SparesDrifted reports whether a bridge may still serve the nodes that Karpenter would replace, once for each update.
func (t *Tools) SparesDrifted() bool {
	return t.Course.Direction().SparesNodes(phases.Staged) && !t.state().Phases.Done(phases.Reissue)
}

// ReleaseDrift lets Karpenter replace drifted nodes again, unless they are spared.
func ReleaseDrift(ctx context.Context, t *Tools) error {
	if t.SparesDrifted() {
		return nil
	}
	return endHold(ctx, t)
}

func endHold(ctx context.Context, t *Tools) error {
	if !t.DriftHeld {
		return nil
	}
	err := t.Kube.HoldDrift(ctx, false)
	t.DriftHeld = err != nil
	return err
}
