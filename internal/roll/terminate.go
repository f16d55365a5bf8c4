package roll

import (
	"context"
	"slices"

	"rotator/internal/fault"
	"rotator/internal/roll/schedule"
	"rotator/internal/words"
)

// ending records machines that are about to go, unless the roll is going in circles.
func (r *Roller) ending(ctx context.Context, machines []Machine) error {
	allowed := 3*r.mostAlive + 10 // with room for an autoscaler, and for replacements that fail to boot
	if r.replaced+len(machines) > allowed {
		return fault.Failed.Errorf("replacements keep having to be replaced, the latest being %s", schedule.Describe(machines[0])).
			WithHint("find what launches machines from an outdated configuration, then run the same command again")
	}
	return r.Rotation.Ending(ctx, machines)
}

// terminate ends machines. The caller has run the guard.
func (r *Roller) terminate(ctx context.Context, machines []Machine) error {
	if len(machines) == 0 {
		return nil
	}
	if err := r.ending(ctx, machines); err != nil {
		return err
	}
	ids := schedule.IDs(machines)
	if err := r.Cloud.Terminate(ctx, ids); err != nil {
		r.forgetCloud() // it may have happened all the same
		return err
	}
	r.Rotation.Ended(machines)
	r.remember(r.ended, ids)
	r.replaced += len(machines)
	r.advanced, r.busy = true, true
	r.Progress.Info("terminated " + words.Some(words.Map(machines, schedule.Describe)))
	return nil
}

func (r *Roller) guardAndTerminate(ctx context.Context, machines []Machine) error {
	machines, err := r.guardFor(ctx, machines)
	if err != nil {
		return err
	}
	return r.terminate(ctx, machines)
}

// guardFor runs the guard before machines are terminated, and returns those that still may be.
// The guard may run an update of minutes, and a machine that joins meanwhile needs a drain.
func (r *Roller) guardFor(ctx context.Context, machines []Machine) ([]Machine, error) {
	if len(machines) == 0 {
		return nil, nil
	}
	unjoined := map[string]bool{}
	for _, machine := range machines {
		unjoined[machine.ID] = !r.joined(machine)
	}
	recent := guardServes // no group launches anything for a machine that is detached
	if slices.ContainsFunc(machines, func(machine Machine) bool { return !machine.Detached }) {
		recent = 0
	}
	if err := r.guardUnlessWithin(ctx, recent); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(machines, func(machine Machine) bool { return unjoined[machine.ID] && r.joined(machine) }), nil
}

func (r *Roller) joined(machine Machine) bool {
	_, joined := r.Kube.NodeOf(machine.ID)
	return joined
}
