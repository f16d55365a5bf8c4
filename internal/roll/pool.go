package roll

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

// pool is one node group's standing at one look.
type pool struct {
	Group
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

type candidate struct {
	Machine
	ready bool
	held  bool // by a disruption budget, or by a pod that should not be disturbed
}

// shortfall is how far the group would be below its size with fewer ready nodes.
func (p *pool) shortfall(fewer int) int { return max(0, p.Desired-p.ready+fewer) }

// canSpare reports whether the group can do without a node, while so many more may be unavailable.
func (p *pool) canSpare(c candidate, unavailable int, spare spareTargets) bool {
	shortfall := p.shortfall(0)
	if c.ready {
		shortfall = p.shortfall(1)
	}
	if shortfall == 0 && p.detached > 0 {
		// It would leave on the strength of another's replacement, which its balancers may not use yet.
		return spare.allows(p, c.ID)
	}
	return shortfall == 0 || shortfall <= p.maxUnavailable() && shortfall-p.shortfall(0) <= unavailable
}

func (p *pool) maxSurge() int {
	if p.Limits.MaxSurge == nil {
		return math.MaxInt
	}
	return Surge(*p.Limits.MaxSurge, max(p.Desired, 1))
}

func (p *pool) maxUnavailable() int {
	if p.Limits.MaxUnavailable == nil {
		return math.MaxInt
	}
	return Unavailable(*p.Limits.MaxUnavailable, p.Desired)
}

// ByHand reports whether the operator told kOps never to terminate the group's instances.
func (g Group) ByHand() bool {
	return g.Limits.DrainAndTerminate != nil && !*g.Limits.DrainAndTerminate
}

// Stuck reports whether neither the budget nor the group's own limits let any node of it go.
func (g Group) Stuck(pace Pace) bool {
	p := pool{Group: g}
	return min(p.maxSurge(), Surge(pace.MaxSurge, 1)) == 0 && min(p.maxUnavailable(), Unavailable(pace.MaxUnavailable, 1)) == 0
}

// Surge resolves a limit on extra nodes. A percentage rounds up.
func Surge(limit intstr.IntOrString, nodes int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&limit, nodes, true) // an unreadable limit allows nothing
	return count
}

// Unavailable resolves a limit on missing nodes. A percentage rounds down, but not to none.
func Unavailable(limit intstr.IntOrString, nodes int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&limit, nodes, false)
	return max(count, min(1, Surge(limit, max(nodes, 1))))
}

// tally sorts the fleet's running nodes into their groups.
func (n *nodeRoll) tally() []*pool {
	var pools []*pool
	byName := map[string]*pool{}
	for _, group := range n.fleet.Groups {
		if !group.Role.IsMaster() {
			byName[group.Name] = &pool{Group: group}
			pools = append(pools, byName[group.Name])
		}
	}
	for _, machine := range n.fleet.Machines {
		p := byName[machine.Group]
		if p == nil || machine.State != cloud.Running {
			continue
		}
		node, _ := n.Kube.NodeOf(machine.ID)
		draining := n.draining[machine.ID]
		_, fails := n.standing.Problems[machine.ID]
		ready := node.Ready && node.Mark != kube.Retiring && !draining && (!fails || n.mustGo(machine))
		if machine.Detached {
			p.detached++
		} else {
			p.attached++
		}
		if machine.LaunchedAt.After(p.lastLaunch) {
			p.lastLaunch = machine.LaunchedAt
		}
		if ready {
			p.ready++
			delete(n.unreadySince, machine.ID)
		} else if n.unreadySince[machine.ID].IsZero() {
			n.unreadySince[machine.ID] = time.Now()
		}
		switch {
		case draining:
			p.draining++
		case n.mustGo(machine):
			p.due = append(p.due, candidate{machine, ready, n.held[node.Name]})
		case !ready:
			p.absent = append(p.absent, machine.ID)
		case machine.Template == p.Template:
			p.proven = true
		}
	}
	for _, p := range pools {
		order(p.due)
	}
	return pools
}

// order puts first what costs least to lose, and last what a budget holds. It deals the rest out zone by zone.
func order(due []candidate) {
	turn, taken := make(map[string]int, len(due)), map[string]int{}
	for _, c := range due {
		turn[c.ID] = taken[c.Zone]
		taken[c.Zone]++
	}
	slices.SortStableFunc(due, func(a, b candidate) int {
		return cmp.Or(
			falseFirst(a.ready, b.ready),
			falseFirst(a.held, b.held),
			falseFirst(!a.Detached, !b.Detached),
			cmp.Compare(taken[b.Zone]-turn[b.ID], taken[a.Zone]-turn[a.ID]),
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
