package rotation

import (
	"context"
	"fmt"
	"time"

	"rotator/internal/wait"
	"rotator/pkg/phases"
)

const (
	pollEvery   = 2 * time.Second
	reviveEvery = 2 * time.Minute
	// serverSkew is how far API servers' clocks may differ before a new pod is taken for an old one, and restarted again.
	serverSkew = 250 * time.Millisecond
)

// perform runs one step. Each first asks whether its result holds, so any may be repeated.
func (r *Run) perform(ctx context.Context, phase phases.Phase, step phases.Step) error {
	graceful := r.state.Strategy == phases.Graceful
	// An emergency does without the API until it has replaced the masters.
	mastersReplaced := r.state.done(phases.Regenerate) && step.Action != phases.TerminateMasters
	if graceful || mastersReplaced {
		if err := r.awaitAPI(ctx); err != nil {
			return err
		}
		if err := r.keepBaseline(ctx); err != nil {
			return err
		}
	}
	switch step.Action {
	case phases.Gate:
		return r.gate(ctx, phase, step.Trust)
	case phases.WriteKeys:
		if graceful && phase.Does(phases.ReplaceMasters) {
			if err := r.holdDrift(ctx); err != nil {
				return err
			}
		}
		defer func(began time.Time) { r.took.update = max(r.took.update, time.Since(began)) }(time.Now())
		return r.writeKeys(ctx, step.Trust)
	case phases.ReplaceMasters, phases.RepairMasters:
		return r.replaceMasters(ctx, step.Trust)
	case phases.ReplaceNodes:
		return r.replaceNodes(ctx, step.Trust)
	case phases.TerminateMasters:
		return r.orStartOver(r.terminateMasters(ctx, step.Trust))
	case phases.FenceNodes:
		return r.roller(step.Trust).FenceNodes(ctx)
	case phases.TerminateNodes:
		return r.terminateNodes(ctx, step.Trust)
	case phases.AwaitRootCA:
		return r.awaitRootCA(ctx)
	case phases.ReissueTokens:
		return r.reissueTokens(ctx)
	case phases.RestartPods:
		return r.restartPods(ctx, step.Trust)
	case phases.DeletePods:
		return r.deletePods(ctx, step.Trust)
	case phases.RewriteEncrypted:
		return r.rewriteEncrypted(ctx)
	case phases.PruneAggregation:
		return r.pruneAggregation(ctx)
	case phases.Prove:
		return r.proveStep(ctx, phase)
	}
	return fmt.Errorf("unknown step %q", step.Action)
}

func (r *Run) until(ctx context.Context, look func(context.Context) (wait.State, error)) error {
	return wait.Loop{Every: pollEvery, Patience: r.patience(), Report: r.edges.Progress.Waiting}.Until(ctx, look)
}

// awaitAPI fills the cache once. The API may be away while the only master is replaced.
func (r *Run) awaitAPI(ctx context.Context) error {
	if r.synced {
		return nil
	}
	revived := time.Now()
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		away := r.sync(ctx)
		if away == nil {
			return wait.State{}, nil
		}
		var err error
		if time.Since(revived) > r.reviveAfter() && r.state.Strategy == phases.Graceful {
			revived, err = time.Now(), r.revive(ctx)
		}
		return wait.State{
			For:  fmt.Sprintf("the Kubernetes API (%v)", away),
			Hint: "check the way to the API, and terminate any master that was launched before the last update and never booted",
		}, err
	})
}

// revive helps a cluster whose only master died while an update was half done.
func (r *Run) revive(ctx context.Context) error {
	// A rollback's first step needs the API, which needs whole templates.
	if r.state.Rollback != nil && r.state.Trust == "" {
		if err := r.writeKeys(ctx, phases.Staged); err != nil {
			return err
		}
	}
	if err := r.reapWithdrawn(ctx); err != nil {
		return err
	}
	return r.roller(r.state.Trust).ReapOnlyMaster(ctx)
}

func (r *Run) sync(ctx context.Context) error {
	if err := r.edges.Kube.Sync(ctx); err != nil {
		return err
	}
	now, err := r.edges.Kube.Now(ctx)
	if err != nil {
		return err
	}
	r.synced, r.baseline.apiAhead = true, time.Until(now)
	return nil
}

func rootCAMark(m *marks) **time.Time { return &m.RootCA }
func tokensMark(m *marks) **time.Time { return &m.Tokens }

// mark notes the API server's time, unless it is noted already, and lets that second pass.
func (r *Run) mark(ctx context.Context, mark func(*marks) **time.Time) error {
	if *mark(&r.state.Marks) != nil {
		return nil
	}
	now, err := r.edges.Kube.Now(ctx)
	if err != nil {
		return err
	}
	if err := r.journal.save(ctx, func(state *checkpoint) { *mark(&state.Marks) = &now }); err != nil {
		return err
	}
	return wait.Sleep(ctx, time.Second+serverSkew)
}
