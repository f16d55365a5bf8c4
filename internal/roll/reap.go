package roll

import (
	"context"
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

const (
	slowestBoot = 5 * time.Minute
	cannotBoot  = "it can no longer boot"
)

// reap ends instances that can no longer boot, and which their groups would keep for ever.
func (r *Roller) reap(ctx context.Context) (reaped bool, err error) {
	var nodes []Machine
	for _, machine := range r.machines(func(machine Machine) bool { return r.neverJoins(machine) || r.gaveUp(machine) }) {
		machine.Stale = cannotBoot
		if !machine.Role.IsMaster() {
			nodes = append(nodes, machine)
		} else if reaped, err := r.reapMaster(ctx, machine); reaped || err != nil {
			return reaped, err
		}
	}
	// Many that have lost their Nodes look just like that, and still run their pods.
	if len(nodes) == 0 || len(r.standing.Together) > 0 {
		return false, nil
	}
	return true, r.guardAndTerminate(ctx, nodes)
}

// gaveUp reports whether a node's nodeup has stopped trying, as it does after meeting only old masters.
// One that this roll launched is a replacement that failed, and stays for the operator to look at.
func (r *Roller) gaveUp(machine Machine) bool {
	return !machine.Role.IsMaster() && r.inherited[machine.ID] && r.standing.Problems[machine.ID].Stage == harm.NeverJoined
}

// Reap ends the machines that will never join, without waiting for their replacements.
func (r *Roller) Reap(ctx context.Context) error {
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		_, err := r.reap(ctx)
		return wait.State{}, err
	})
}

func (r *Roller) neverJoins(machine Machine) bool {
	return machine.Unbootable && machine.Alive() && !r.joined(machine)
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
	if time.Since(master.LaunchedAt) <= slowestBoot {
		return true, nil
	}
	if healthy, err := r.healthyInABalancer(ctx, master); healthy || err != nil {
		return healthy, err
	}
	// Asked alone, a silent master would be taken for out of reach, and another would answer for it through the balancer.
	return r.Rotation.Unready(ctx, Instances(r.runningMasters()))[master.ID] == "", nil
}

func (r *Roller) healthyInABalancer(ctx context.Context, machine Machine) (bool, error) {
	for _, balancer := range r.balancersOf(machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil || targets[machine.ID] == cloud.Healthy {
			return err == nil, err
		}
	}
	return false, nil
}

// ReapOnlyMaster is for when the API has long been away. It ends the only master if that can no
// longer boot and no balancer vouches for it. Among several, one might be needed for the quorum.
func (r *Roller) ReapOnlyMaster(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	members := r.machines(func(machine Machine) bool { return machine.Role == kops.ControlPlane && machine.Alive() })
	if len(members) != 1 {
		return nil
	}
	only := members[0]
	othersWanted := slices.ContainsFunc(r.fleet.Groups, func(group Group) bool {
		return group.Role == kops.ControlPlane && (group.Name != only.Group || group.Desired > 1)
	})
	if !only.Unbootable || othersWanted {
		return nil
	}
	if healthy, err := r.healthyInABalancer(ctx, only); err != nil || healthy {
		return err
	}
	only.Stale = cannotBoot
	return r.guardAndTerminate(ctx, []Machine{only})
}
