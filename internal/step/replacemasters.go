package step

import (
	"cmp"
	"context"
	"time"

	"rotator/internal/evict"
	"rotator/internal/kops"
	"rotator/internal/permit"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

// replaceMasters replaces the stale ones, one by one and drained.
func replaceMasters(ctx context.Context, t *Tools, at phases.Trust) error {
	roller, kind := t.roller(at), evict.Masters
	if len(t.Store.GroupNames(func(group kops.InstanceGroup) bool { return group.Role == kops.ControlPlane })) == 1 {
		kind = evict.OnlyMaster
	}
	roller.Kube = t.judged(kind)
	if at == phases.Staged && t.Course.Direction().SparesNodes(at) && kind != evict.OnlyMaster {
		// The patch's pods get the time of this roll to start in. If that fails, its own step says why.
		roller.Meanwhile = func() { _ = patchKubelets(ctx, t) }
	}
	began, before := time.Now(), len(t.state().Audit.Replaced)
	if err := roller.Masters(ctx); err != nil {
		return err
	}
	if replaced := len(t.state().Audit.Replaced) - before; replaced > 0 {
		t.Seen.Master = time.Since(began) / time.Duration(replaced)
		if t.When.HasRested() { // that may include the time between two windows
			t.Seen.Master = max(t.Timings.Of(permit.ReplaceMaster).Takes, roller.Pace.MasterInterval)
		}
	}
	if err := heldMachines(ctx, t, at, true); err != nil {
		if trust.Promoting(at) {
			return err
		}
		return cmp.Or(ReleaseDrift(ctx, t), err) // Karpenter's nodes may be next
	}
	t.mastersPromoted = trust.Promoting(at)
	if err := ReleaseDrift(ctx, t); err != nil {
		return err
	}
	if trust.Promoting(at) && t.Course.Reach().Any(phases.PodTokens) {
		if err := reach(ctx, t, tokensMilestone); err != nil {
			return err
		}
	}
	// Promotion outdates every node's user data, and a pause may follow it.
	if at == phases.Promoted && t.Course.Reaches(kops.Node) {
		return awaitNodePools(ctx, t, at)
	}
	return nil
}
