package step

import (
	"context"
	"fmt"
	"math"
	"time"

	"rotator/internal/check"
	"rotator/internal/kube"
	"rotator/internal/wait"
)

// patchKubelets adds the new CA to what the old nodes' kubelets accept. On the way back, what is there stays until no master needs it.
func patchKubelets(ctx context.Context, t *Tools) error {
	switch {
	case t.state().Emergency(): // no fresh node must be given the withdrawn CA
		exists, err := t.Kube.HasKubeletPatch(ctx)
		if err != nil || !exists {
			return err
		}
		return t.Kube.PatchKubelets(ctx, kube.KubeletPatch{})
	case t.Course.Direction().Back:
		return nil
	}
	return t.Kube.PatchKubelets(ctx, t.Credentials.KubeletPatch())
}

// confinePatch keeps the patch's pod off the nodes that are about to be launched, which boot with the new CA.
func (t *Tools) confinePatch(ctx context.Context) {
	var old []string
	for _, node := range t.API.Nodes() {
		if !node.Master {
			old = append(old, node.Name)
		}
	}
	if err := t.Kube.ConfineKubeletPatch(ctx, old); err != nil && ctx.Err() == nil {
		t.Progress.Warn(fmt.Sprintf("new nodes may get a pod of the %s, which has nothing to do there: %v", kube.KubeletPatchSet.Title(), err))
	}
}

func awaitKubelets(ctx context.Context, t *Tools) error {
	if t.Course.Direction().Back {
		return nil
	}
	return applyPatch(ctx, t, t.Credentials.KubeletPatch())
}

// unpatchKubelets leaves nothing of that: no DaemonSet, and no kubelet that accepts a CA which was withdrawn.
func unpatchKubelets(ctx context.Context, t *Tools) error {
	exists, err := t.Kube.HasKubeletPatch(ctx)
	if err != nil || !exists {
		return err
	}
	if withdrawn := t.state().Emergency() || t.Course.Direction().Back; withdrawn {
		if err := applyPatch(ctx, t, kube.KubeletPatch{}); err != nil {
			return err
		}
	}
	if err := t.Kube.RemoveKubeletPatch(ctx); err != nil {
		return err
	}
	t.Progress.Info("deleted the " + kube.KubeletPatchSet.Title())
	return nil
}

// applyPatch returns once every ready node has it.
func applyPatch(ctx context.Context, t *Tools, patch kube.KubeletPatch) error {
	if err := t.Kube.PatchKubelets(ctx, patch); err != nil {
		return err
	}
	least := math.MaxInt
	loop := wait.Loop{Every: time.Second, Changed: t.API.Changed, Patience: t.Course.Patience(), Report: t.Progress.Waiting}
	return loop.Until(ctx, func(context.Context) (wait.State, error) {
		left := check.Unpatched(t.API.Cached, patch)
		if len(left) == 0 {
			return wait.State{}, nil
		}
		state := wait.State{For: left[0].Name + ", which " + left[0].Reason, Hint: "see why that pod does not work, or terminate the node", Advanced: len(left) < least}
		least = min(least, len(left))
		return state, nil
	})
}
