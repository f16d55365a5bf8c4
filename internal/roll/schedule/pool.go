package schedule

import (
	"cmp"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

// pool is one node group's standing at one look.
type pool struct {
	Group
	left       bool        // it must be left alone
	ready      int         // nodes that take pods, detached ones too
	attached   int         // running instances that the group counts
	detached   int         // running instances that it has replaced
	proven     bool        // a working node came from the present template
	due        []candidate // those that must go and are not draining, first to go first
	absent     []string    // new instances that do not work
	draining   int
	lastLaunch time.Time
	starved    bool // EC2 cannot launch for it
}

// candidate is a node that must go.
type candidate struct {
	*Machine
	node     string
	detached bool // by now, or at this look
	ready    bool
	held     bool // by a disruption budget, or by a pod that should not be disturbed
	crowd    int  // how many of those in its zone come no earlier than it
}

// shortfall is how far the group would be below its size with fewer ready nodes.
func (g *pool) shortfall(fewer int) int { return max(0, g.Desired-g.ready+fewer) }

func (g *pool) hasFreeNode() bool { return len(g.due) > 0 && !g.due[0].held }

// canSpare reports whether the group can do without a node, while so many more may be unavailable.
func (g *pool) canSpare(c candidate, unavailable int, spare spareTargets) bool {
	shortfall := g.shortfall(0)
	if c.ready {
		shortfall = g.shortfall(1)
	}
	if shortfall == 0 && g.detached > 0 {
		// The group has nodes enough, but its load balancers may not use the newest yet.
		return spare.allows(g, c.ID)
	}
	return shortfall == 0 || shortfall <= g.maxUnavailable() && shortfall-g.shortfall(0) <= unavailable
}

// sortIntoPools sorts the roster's running nodes into their groups.
func (r *Round) sortIntoPools() {
	byName := map[string]*pool{}
	for _, group := range r.Groups {
		if !group.Role.IsMaster() {
			byName[group.Name] = &pool{Group: group, left: r.Leave.Covers(group.InstanceGroup)}
			r.pools = append(r.pools, byName[group.Name])
		}
	}
	for i := range r.Machines {
		if machine := &r.Machines[i]; machine.State == cloud.Running && byName[machine.Group] != nil {
			r.add(byName[machine.Group], machine)
		}
	}
	for _, g := range r.pools {
		if g.attached >= g.Desired && len(g.absent) == 0 {
			r.boots.forget(g.Name)
		}
	}
}

func (r *Round) add(g *pool, machine *Machine) {
	node, _ := r.Cluster.NodeOf(machine.ID)
	outgoing := machine.Stale != "" || machine.Detached || node.Mark == kube.Retiring
	draining := r.draining[machine.ID]
	_, fails := r.Standing.Problems[machine.ID]
	// An old node is capacity as long as it is ready. A new one has to satisfy the judge as well.
	ready := node.Ready && node.Mark != kube.Retiring && !draining && (outgoing || !fails)
	if machine.Detached {
		g.detached++
	} else {
		g.attached++
	}
	if machine.LaunchedAt.After(g.lastLaunch) {
		g.lastLaunch = machine.LaunchedAt
	}
	if ready {
		g.ready++
		delete(r.unreadySince, machine.ID)
	} else if r.unreadySince[machine.ID].IsZero() {
		r.unreadySince[machine.ID] = r.Now
	}
	switch {
	case g.left:
	case draining:
		g.draining++
	case outgoing:
		g.due = append(g.due, candidate{Machine: machine, node: node.Name, detached: machine.Detached, ready: ready})
	default:
		r.boots.see(machine, ready, r.Now, &r.timings.nodeBoots)
		if !ready {
			g.absent = append(g.absent, machine.ID)
		}
		g.proven = g.proven || ready && machine.Template == g.Template
	}
}

// order puts first what costs least to lose, and last what is held. The rest go from the zone that has the most left.
func order(due []candidate, held map[string]bool) {
	inZone := map[string]int{}
	for i := range slices.Backward(due) {
		inZone[due[i].Zone]++
		due[i].crowd, due[i].held = inZone[due[i].Zone], held[due[i].node]
	}
	slices.SortStableFunc(due, func(a, b candidate) int {
		return cmp.Or(
			falseFirst(a.ready, b.ready),
			falseFirst(a.held, b.held),
			falseFirst(!a.detached, !b.detached),
			cmp.Compare(b.crowd, a.crowd),
		)
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
