package step

import (
	"context"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/permit"
	"rotator/internal/preview"
	"rotator/pkg/phases"
)

// asksForItself are the actions that disrupt nothing, and those that ask for a permit before each machine, pod or token.
var asksForItself = []phases.Action{
	phases.Gate, phases.AwaitRootCA, phases.AwaitKubelets, phases.Prove,
	phases.ReplaceMasters, phases.RepairMasters, phases.ReplaceNodes, phases.ReplaceBastions, phases.RestartPods, phases.ReissueTokens,
}

// awaitTurn comes before every step. Any may be where a run pauses, and those that write begin only in a window.
func awaitTurn(ctx context.Context, t *Tools, phase phases.Phase, step phases.Step) error {
	written := step.Action == phases.WriteKeys && step.Trust == t.state().Trust
	if written || slices.Contains(asksForItself, step.Action) {
		return t.When.Stop()
	}
	takes := preview.Update(t.Seen)
	if step.Action == phases.Deliver {
		takes = t.restartTakes()
	}
	if err := t.When.Await(ctx, permit.Disruption{Kind: permit.Kind("go on with " + phase.Name), Takes: takes}); err != nil {
		return err
	}
	return SameSpecs(ctx, t)
}

// SameSpecs stops a run that has rested through an edit of the cluster. The next update would, but only after keys were written.
func SameSpecs(ctx context.Context, t *Tools) error {
	if !t.When.HasRested() {
		return nil
	}
	return Retry(ctx, t.Progress, func(ctx context.Context) error {
		hash, err := t.Store.Cluster.CurrentSpecHash(ctx)
		if err != nil || hash == t.Store.Cluster.SpecHash {
			return err
		}
		return fault.Refused.Errorf("the cluster or an instance group was edited while the run waited").
			WithHint("run the same command again, which checks the edit")
	})
}

// restartTakes stands for the replacement of a pod until one has been seen. None takes longer than a whole machine.
func (t *Tools) restartTakes() time.Duration { return min(time.Minute, t.Timings.Boot) }
