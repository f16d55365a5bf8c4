package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

func usesKarpenter(fleet roll.Fleet) bool {
	return slices.ContainsFunc(fleet.Machines, func(machine roll.Machine) bool { return machine.Group == "" && machine.Alive() })
}

// awaitNodePools waits for kOps' add-on to hand Karpenter the new user data.
func (r *Run) awaitNodePools(ctx context.Context, trust phases.Trust) error {
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		pools, err := r.edges.Kube.NodePoolUserData(ctx)
		for _, name := range slices.Sorted(maps.Keys(pools)) {
			boot := bootOf(pools[name]) // preflight has warned of one that cannot be read
			config, applied := r.configs[boot.InstanceGroup]
			if boot.flaw != nil || r.staleness(boot, kops.Node, trust) == "" && (!applied || boot.ConfigHash == config.Hash) {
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
func (r *Run) holdDrift(ctx context.Context) error {
	if !r.reaches(kops.Node) {
		return nil
	}
	r.driftHeld = true
	return r.edges.Kube.HoldDrift(ctx, true)
}

func (r *Run) releaseDrift(ctx context.Context) error {
	if !r.driftHeld {
		return nil
	}
	err := r.edges.Kube.HoldDrift(ctx, false)
	r.driftHeld = err != nil
	return err
}

func hasNodePool(node kube.Node) bool { return node.NodePool != "" }
