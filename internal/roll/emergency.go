package roll

import (
	"context"
	"maps"

	"rotator/internal/kube"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
)

// TerminateMasters ends every stale master through the cloud alone, an interval
// apart, and returns when the new API servers are ready. It needs no working API.
func (r *Roller) TerminateMasters(ctx context.Context) error {
	var scheduler schedule.Emergency
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		p := r.picture()
		next, outcome := scheduler.NextMaster(p)
		r.count("masters", scheduler.Tally)
		if scheduler.Done < scheduler.Total {
			next, err := r.guardFor(ctx, next)
			if err != nil {
				return lookAgain, err
			}
			if !scheduler.Begun() && len(next) > 0 {
				if err := r.leaving(ctx, p.DueMasters()); err != nil {
					return lookAgain, err
				}
			}
			return r.terminateBatch(ctx, &scheduler, next, outcome)
		}
		// Their Nodes are not waited for: a network plugin may need its token reissued first.
		problems := p.MissingMasters()
		if len(problems) == 0 {
			maps.Copy(problems, r.Rotation.Unready(ctx, Instances(p.RunningMasters())))
		}
		return p.Settling(problems), nil
	})
}

// FenceNodes cordons off the stale nodes, which may no longer reach the API.
func (r *Roller) FenceNodes(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	return wait.Each(ctx, r.picture().ToCordonOff(), func(name string) error { return r.Kube.MarkNode(ctx, name, kube.Fenced) })
}

// TerminateNodes ends stale nodes in batches, an interval apart, without draining.
func (r *Roller) TerminateNodes(ctx context.Context) error {
	critical, err := r.Kube.CriticalNodes(ctx)
	if err != nil {
		return err
	}
	scheduler := schedule.Emergency{Critical: critical}
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		if err := r.DeleteDeadNodes(ctx); err != nil {
			return wait.State{}, err
		}
		batch, outcome := scheduler.NextNodes(r.picture())
		r.count("nodes", scheduler.Tally)
		batch, err := r.guardFor(ctx, batch)
		if err != nil {
			return lookAgain, err
		}
		return r.terminateBatch(ctx, &scheduler, batch, outcome)
	})
}

func (r *Roller) terminateBatch(ctx context.Context, scheduler *schedule.Emergency, batch []Machine, outcome schedule.Outcome) (wait.State, error) {
	if err := r.terminate(ctx, batch); err != nil {
		return lookAgain, err
	}
	scheduler.Terminated(batch)
	return r.end(ctx, outcome)
}

// DeleteDeadNodes deletes the Nodes whose instance is gone.
func (r *Roller) DeleteDeadNodes(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	return wait.Each(ctx, r.picture().DeadNodes(), func(name string) error { return r.Kube.DeleteNode(ctx, name) })
}
