// Package schedule decides what a roll does next: a Picture goes in, and actions come out.
// It does no I/O and reads no clock. Package roll takes the pictures and carries the actions out.
//
// The schedulers (Masters, Nodes, Claims, Emergency) remember a little between looks, but store nothing:
// a resumed roll works out from the picture alone where the last one stopped.
package schedule

import (
	"fmt"
	"slices"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// Roster is the machines that a rotation may replace.
type Roster struct {
	Groups   []Group
	Machines []Machine
}

// Group is a cloud group with what kOps says of it.
type Group struct {
	cloud.Group
	Role   kops.Role
	Limits kops.RollingUpdate
}

// Machine is an instance and the verdict on it. One with no Group is Karpenter's.
type Machine struct {
	cloud.Instance
	Role       kops.Role
	Stale      string // why it must go; "" if it need not
	Unbootable bool   // its nodeup config is gone, so it never boots unless it has already
}

// ByHand reports whether the operator told kOps never to terminate the group's instances.
func (g Group) ByHand() bool {
	return g.Limits.DrainAndTerminate != nil && !*g.Limits.DrainAndTerminate
}

// Where lists the machines that match.
func (r Roster) Where(matches func(*Machine) bool) []Machine {
	var found []Machine
	for i := range r.Machines {
		if matches(&r.Machines[i]) {
			found = append(found, r.Machines[i])
		}
	}
	return found
}

// RunningMasters lists the masters that run, whether or not they work.
func (r Roster) RunningMasters() []Machine {
	return r.Where(func(machine *Machine) bool { return machine.Role.IsMaster() && machine.State == cloud.Running })
}

// BalancersOf lists the load balancers of a machine's group.
func (r Roster) BalancersOf(machine Machine) []string {
	if i := slices.IndexFunc(r.Groups, func(group Group) bool { return group.Name == machine.Group }); i >= 0 {
		return r.Groups[i].Balancers
	}
	return nil
}

// Judged returns the machines that the judge of harm looks at.
func Judged(roster Roster) []harm.Machine {
	machines := make([]harm.Machine, 0, len(roster.Machines))
	for i := range roster.Machines {
		if machine := &roster.Machines[i]; machine.State == cloud.Running {
			machines = append(machines, harm.Machine{
				ID: machine.ID, Group: machine.InstanceGroup, Master: machine.Role.IsMaster(),
				Outgoing: machine.Stale != "" || machine.Detached, LaunchedAt: machine.LaunchedAt,
			})
		}
	}
	return machines
}

// Warm picks the instances that wait in a warm pool. Stale ones go before any other node, or a group would start them as replacements.
func Warm(machines []Machine) []Machine {
	return Roster{Machines: machines}.Where(func(machine *Machine) bool { return machine.State == cloud.Warm })
}

// IDs returns the machines' instance IDs.
func IDs(machines []Machine) []string {
	return words.Map(machines, func(machine Machine) string { return machine.ID })
}

// Describe names a machine, with why it must go.
func Describe(machine Machine) string {
	if machine.Stale == "" {
		return fmt.Sprintf("%s of %s", machine.ID, machine.InstanceGroup)
	}
	return fmt.Sprintf("%s of %s (%s)", machine.ID, machine.InstanceGroup, machine.Stale)
}
