package roll

import (
	"context"

	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// Reap ends the machines that will never join, without waiting for their replacements.
func (r *Roller) Reap(ctx context.Context) error {
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		_, err := r.reap(ctx)
		return wait.State{}, err
	})
}

// ReapOnlyMaster is for when the API has long been away. It ends the only master if that can no longer boot and no balancer vouches for it.
func (r *Roller) ReapOnlyMaster(ctx context.Context) error {
	return r.reapUnhealthy(ctx, (*schedule.Picture).UnbootableOnlyMaster)
}

// ReapFailedMasters is for when the API is away. It ends the stale masters that have had their time to boot and that their balancer finds unhealthy.
func (r *Roller) ReapFailedMasters(ctx context.Context) error {
	return r.reapUnhealthy(ctx, (*schedule.Picture).OverdueMasters)
}

func (r *Roller) reapUnhealthy(ctx context.Context, suspects func(*schedule.Picture) []Machine) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	var failed []Machine
	for _, master := range suspects(r.picture()) {
		healthy, err := r.healthyInABalancer(ctx, master)
		if err != nil {
			return err
		}
		if !healthy {
			failed = append(failed, master)
		}
	}
	return r.guardAndTerminate(ctx, failed)
}

// reap needs no permit: these machines serve nothing, and their groups are short until they are gone.
func (r *Roller) reap(ctx context.Context) (reaped bool, err error) {
	masters, nodes := r.picture().Reapable(r.inherited)
	for _, master := range masters {
		if reaped, err := r.reapMaster(ctx, master); reaped || err != nil {
			return reaped, err
		}
	}
	return len(nodes) > 0, r.guardAndTerminate(ctx, nodes)
}

// reapMaster asks twice, because the last look at the others comes after everything that takes time.
func (r *Roller) reapMaster(ctx context.Context, master Machine) (reaped bool, err error) {
	if needed, err := r.mayBeNeeded(ctx, master); needed || err != nil {
		return false, err
	}
	if err := r.guard(ctx); err != nil {
		return false, err
	}
	if err := r.refreshMasters(ctx); err != nil {
		return false, err
	}
	if needed, err := r.mayBeNeeded(ctx, master); needed || err != nil || r.joined(master) {
		return false, err
	}
	return true, r.terminate(ctx, []Machine{master})
}

// mayBeNeeded reports whether a master without a Node may yet be an etcd member that the quorum needs.
// After an update every old master is unbootable, so it may be a sound one whose Node someone deleted.
func (r *Roller) mayBeNeeded(ctx context.Context, master Machine) (bool, error) {
	problems, err := r.masterProblems(ctx, nil)
	delete(problems, master.ID)
	if err != nil || len(problems) == 0 {
		return false, err
	}
	if r.picture().MayStillBoot(master) {
		return true, nil
	}
	if healthy, err := r.healthyInABalancer(ctx, master); healthy || err != nil {
		return healthy, err
	}
	// All are asked. If only this one were, its silence would make the probe try the balancer, where another would answer for it.
	return r.Rotation.Unready(ctx, Instances(r.roster.RunningMasters()))[master.ID] == "", nil
}

func (r *Roller) healthyInABalancer(ctx context.Context, machine Machine) (bool, error) {
	for _, balancer := range r.roster.BalancersOf(machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil || targets[machine.ID] == cloud.Healthy {
			return err == nil, err
		}
	}
	return false, nil
}
