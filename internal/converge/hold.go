package converge

import (
	"context"
	"errors"
	"slices"

	"rotator/internal/harm"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// holdMasters keeps masters from booting while the store has no bridge: one that booted then would be refused
// by all that trust only the old CA. It first lets those finish that are past the point at which they can be held.
func (c *Converger) holdMasters(ctx context.Context) error {
	loop := wait.Loop{Every: clockStep, Patience: 2 * harm.TimeToJoin, Report: c.Progress.Waiting}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		booting, err := c.masterIsBooting(ctx)
		if err == nil && !booting {
			if err = c.setHold(ctx, true); err == nil {
				booting, err = c.masterIsBooting(ctx)
			}
			if err != nil || booting {
				err = errors.Join(err, c.setHold(context.WithoutCancel(ctx), false))
			}
		}
		if err != nil || !booting {
			return wait.State{}, err
		}
		return wait.State{For: "a master to finish booting", Hint: "find why new masters do not get ready"}, nil
	})
}

// masterIsBooting passes over a master that has had its time: its nodeup has ended, one way or the other.
func (c *Converger) masterIsBooting(ctx context.Context) (bool, error) {
	now, err := c.Store.Cluster.Now(ctx)
	if err != nil {
		return false, err
	}
	masters, err := c.Survey.Masters(ctx, "")
	if err != nil {
		return false, err
	}
	alive := slices.DeleteFunc(roll.Instances(masters.Machines), func(master cloud.Instance) bool { return !master.Alive() })
	young := slices.ContainsFunc(alive, func(master cloud.Instance) bool { return now.Sub(master.LaunchedAt) < harm.TimeToJoin })
	return young && len(c.Credentials.Prober.Unready(ctx, alive)) > 0, nil
}

func (c *Converger) setHold(ctx context.Context, hold bool) error {
	for _, group := range c.Store.Cluster.Groups {
		if _, applied := c.Store.Configs[group.Name]; applied && group.Role.IsMaster() {
			if err := c.Store.Cluster.HoldBoots(ctx, group, hold); err != nil {
				return err
			}
		}
	}
	return nil
}

// endLeftoverHold is for a run that was killed while it held them. The store must have its bridge again.
func (c *Converger) endLeftoverHold(ctx context.Context) error {
	for _, config := range c.Store.Configs {
		if config.Held {
			return c.setHold(ctx, false)
		}
	}
	return nil
}
