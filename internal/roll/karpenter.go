package roll

import (
	"context"
	"time"

	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
)

// claimRoll carries out what a schedule.Claims decides.
type claimRoll struct {
	*Roller
	scheduler *schedule.Claims
}

// NodeClaims has Karpenter replace its stale nodes.
func (r *Roller) NodeClaims(ctx context.Context) error {
	held, err := r.held(ctx)
	if err != nil {
		return err
	}
	c := claimRoll{r, schedule.NewClaims(held, r.timings())}
	err = r.until(ctx, c.look)
	r.giveBack(ctx, err, c.scheduler.Drains())
	return err
}

func (c claimRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := c.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	var gone []Machine
	gone, c.advanced = c.scheduler.Look(c.picture())
	c.count("Karpenter nodes", c.scheduler.Tally)
	for _, machine := range gone {
		if err := c.ending(ctx, []Machine{machine}); err != nil {
			return wait.State{}, err
		}
		c.scheduler.Recorded(machine, time.Now())
		c.replaced++
	}

	permitted := c.ask(permit.ReplaceNodeClaim)
	actions := c.scheduler.Decide(c.picture(), permitted)
	if err := c.uncordonOnce(ctx, actions.Uncordon); err != nil {
		return actions.State, err
	}
	if err := c.eachNode(ctx, actions.Drift, permitted, c.drift); err != nil {
		return actions.State, err
	}
	if err := c.eachNode(ctx, actions.Delete, permitted, c.delete); err != nil {
		return actions.State, err
	}
	if !actions.Clear {
		return c.end(ctx, actions.Outcome)
	}
	if err := c.advance(ctx, c.scheduler.ToClear(c.picture()), false); err != nil {
		return actions.State, err
	}
	return c.end(ctx, c.scheduler.Clearing(c.picture(), actions.State, permitted))
}

func (c claimRoll) drift(ctx context.Context, machine Machine, node string) error {
	if err := c.Kube.DriftNodeClaim(ctx, node); err != nil {
		return err
	}
	c.scheduler.Drifted(machine, time.Now())
	c.Progress.Info("marked as drifted the NodeClaim of " + schedule.Describe(machine))
	return nil
}

func (c claimRoll) delete(ctx context.Context, machine Machine, node string) error {
	c.scheduler.Deleting(c.picture(), machine)
	if err := c.Kube.DeleteNodeClaim(ctx, node); err != nil {
		return err
	}
	c.scheduler.Deleted(machine, time.Now())
	c.Progress.Info("deleted the NodeClaim of " + schedule.Describe(machine))
	return nil
}

// eachNode runs the guard, then asks Karpenter for each machine. One with no Node names no NodeClaim, and is terminated.
func (c claimRoll) eachNode(ctx context.Context, batch []Machine, permitted schedule.Permit, ask func(context.Context, Machine, string) error) error {
	if len(batch) == 0 {
		return nil
	}
	if err := c.guard(ctx); err != nil || c.withdrawn(permitted) {
		return err
	}
	for _, machine := range batch {
		var err error
		if node, joined := c.Kube.NodeOf(machine.ID); joined {
			err = ask(ctx, machine, node.Name)
		} else {
			err = c.terminate(ctx, []Machine{machine})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
