package schedule

import (
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kops"
)

const (
	slowestBoot = 5 * time.Minute
	cannotBoot  = "it can no longer boot"
)

// Reapable lists the instances that will never join, and which their groups would keep for ever.
// The nodes may be terminated at once. A master may not while the quorum could need it.
//
// Inherited has the instances that were there when the roll began. A node that the roll itself
// launched and that never joined is a failed replacement, and stays for the operator to look at.
func (p *Picture) Reapable(inherited map[string]bool) (masters, nodes []Machine) {
	for _, machine := range p.Where(func(machine *Machine) bool {
		// A node's nodeup stops trying in the end, as it does after meeting only old masters.
		gaveUp := !machine.Role.IsMaster() && p.Standing.Problems[machine.ID].Stage == harm.NeverJoined && inherited[machine.ID]
		return (gaveUp || p.neverJoins(machine)) && !p.IsLeft(machine)
	}) {
		machine.Stale = cannotBoot
		if machine.Role.IsMaster() {
			masters = append(masters, machine)
		} else {
			nodes = append(nodes, machine)
		}
	}
	// Nodes whose Nodes were all deleted look as if they had never joined, yet still run their pods.
	if len(p.Standing.Together) > 0 {
		return masters, nil
	}
	return masters, nodes
}

func (p *Picture) neverJoins(machine *Machine) bool {
	return machine.Unbootable && machine.Alive() && !p.Joined(machine)
}

// MayStillBoot reports whether a master is too young for its silence to mean anything.
func (p *Picture) MayStillBoot(master Machine) bool {
	return p.Now.Sub(master.LaunchedAt) <= slowestBoot
}

// UnbootableOnlyMaster returns the cluster's only master, if that can no longer boot. Among several, it might be needed for the quorum.
func (p *Picture) UnbootableOnlyMaster() []Machine {
	members := p.Where(func(machine *Machine) bool { return machine.Role == kops.ControlPlane && machine.Alive() })
	if len(members) != 1 {
		return nil
	}
	only := &members[0]
	othersWanted := slices.ContainsFunc(p.Groups, func(group Group) bool {
		return group.Role == kops.ControlPlane && (group.Name != only.Group || group.Desired > 1)
	})
	if !only.Unbootable || othersWanted || p.IsLeft(only) {
		return nil
	}
	only.Stale = cannotBoot
	return members
}

// OverdueMasters lists the stale masters that have had their time to boot, and whose load balancer can say whether they did.
// Without a balancer, nothing tells a master that failed from one that is out of rotator's reach.
func (p *Picture) OverdueMasters() []Machine {
	return p.Where(func(master *Machine) bool {
		overdue := p.Now.Sub(master.LaunchedAt) > min(slowestBoot, p.Pace.Patience/2)
		return master.Role == kops.ControlPlane && master.Stale != "" && master.Alive() && overdue && len(p.BalancersOf(*master)) > 0 && !p.IsLeft(master)
	})
}
