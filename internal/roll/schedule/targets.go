package schedule

import (
	"slices"

	"rotator/internal/harm"
)

// spareTargets is how the groups' load balancers stand at one look, by name.
type spareTargets map[string]*balancerStanding

type balancerStanding struct {
	healthy map[string]bool // by instance
	floor   int
}

// allows reports whether all of a group's balancers can do without an instance.
func (s spareTargets) allows(g *pool, id string) bool {
	return !slices.ContainsFunc(g.Balancers, func(name string) bool {
		return s[name].healthy[id] && len(s[name].healthy) <= s[name].floor
	})
}

func (s spareTargets) take(g *pool, id string) {
	for _, name := range g.Balancers {
		delete(s[name].healthy, id)
	}
}

// balancersInUse lists the balancers of the groups that have nodes still to go.
func (r *Round) balancersInUse() (names []string) {
	for _, g := range r.pools {
		for _, name := range g.Balancers {
			if len(g.due) > 0 && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// countTargets lets a balancer lose a quarter of the healthy targets that it had: at least one, and never the last.
// It returns the balancers for which that usual number is new.
func (r *Round) countTargets(healthyIn map[string][]string) map[string]harm.Targets {
	r.spare = spareTargets{}
	changed := map[string]harm.Targets{}
	for _, balancer := range r.balancersInUse() {
		healthy := map[string]bool{}
		for _, id := range healthyIn[balancer] {
			if !r.draining[id] {
				healthy[id] = true
			}
		}
		usual := r.usuallyHealthy(balancer, len(healthy))
		if last, known := r.usualTargets[balancer]; !known || usual != last {
			changed[balancer] = usual
		}
		r.spare[balancer] = &balancerStanding{healthy, harm.Floor(usual.Healthy)}
	}
	return changed
}

// Recorded notes that a balancer's usual targets are stored.
func (n *Nodes) Recorded(balancer string, usual harm.Targets) { n.usualTargets[balancer] = usual }

// usuallyHealthy falls only with the groups' size, so replacements that never become healthy stop the roll,
// and the next run too.
func (r *Round) usuallyHealthy(balancer string, healthy int) harm.Targets {
	desired, detached := 0, 0
	for _, g := range r.pools {
		if slices.Contains(g.Balancers, balancer) {
			desired, detached = desired+g.Desired, detached+g.detached
		}
	}
	last, known := r.usualTargets[balancer]
	if record := r.Judge.Record; !known && record != nil && !r.Judge.Waived {
		last, known = record.Balancers[balancer]
	}
	if !known {
		// An earlier run may have detached nodes whose replacements are still on their way.
		onTheirWay := min(detached, max(0, desired-healthy))
		last = harm.Targets{Healthy: healthy + onTheirWay, Desired: desired}
	}
	scaledDown := max(0, last.Desired-desired)
	return harm.Targets{Healthy: max(healthy, last.Healthy-scaledDown), Desired: desired}
}
