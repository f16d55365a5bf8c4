package roll

import (
	"context"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/pkg/cloud"
)

const (
	slowestBoot = 5 * time.Minute
	cannotBoot  = "it can no longer boot"
)

// reap ends instances that can no longer boot, and which their groups would keep for ever.
func (r *Roller) reap(ctx context.Context) (reaped bool, err error) {
	var doomed []Machine
	for _, machine := range r.machines(func(machine Machine) bool { return machine.Unbootable && machine.Alive() && !r.joined(machine) }) {
		needed, err := r.mayBeNeeded(ctx, machine)
		if err != nil {
			return false, err
		}
		if !needed {
			machine.Stale = cannotBoot
			doomed = append(doomed, machine)
		}
	}
	if len(doomed) == 0 {
		return false, nil
	}
	return true, r.guardAndTerminate(ctx, doomed)
}

// mayBeNeeded reports whether a machine without a Node may yet be an etcd member that the quorum needs.
func (r *Roller) mayBeNeeded(ctx context.Context, machine Machine) (bool, error) {
	switch {
	case !machine.Role.IsMaster() || r.otherMastersReady(machine):
		return false, nil
	case time.Since(machine.LaunchedAt) <= slowestBoot:
		return true, nil
	case len(r.balancersOf(machine)) > 0:
		return r.healthyInABalancer(ctx, machine)
	}
	return len(r.Rotation.Unready(ctx, []cloud.Instance{machine.Instance})) == 0, nil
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
