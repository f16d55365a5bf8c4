package roll

import (
	"context"
	"slices"

	"rotator/pkg/cloud"
)

// spareTargets is each balancer's standing at one look.
type spareTargets map[string]*balancerStanding

type balancerStanding struct {
	healthy map[string]bool // by instance
	floor   int
}

// allows reports whether all of a group's balancers can do without an instance.
func (s spareTargets) allows(p *pool, id string) bool {
	return !slices.ContainsFunc(p.Balancers, func(name string) bool {
		return s[name].healthy[id] && len(s[name].healthy) <= s[name].floor
	})
}

func (s spareTargets) take(p *pool, id string) {
	for _, name := range p.Balancers {
		delete(s[name].healthy, id)
	}
}

// baseline is how many healthy targets a balancer usually has, at a size of its groups.
type baseline struct{ healthy, desired int }

// spareTargets lets a balancer lose a quarter of the healthy targets that it had: at least one, and never the last.
func (n *nodeRoll) spareTargets(ctx context.Context, pools []*pool) (spareTargets, error) {
	spare := spareTargets{}
	for _, p := range pools {
		for _, balancer := range p.Balancers {
			if len(p.due) == 0 || spare[balancer] != nil {
				continue
			}
			targets, err := n.targetsOf(ctx, balancer)
			if err != nil {
				return nil, err
			}
			healthy := map[string]bool{}
			for id, state := range targets {
				if state == cloud.Healthy && !n.detached[id] && !n.ended[id] && !n.draining[id] {
					healthy[id] = true
				}
			}
			had := n.usuallyHealthy(balancer, len(healthy), pools)
			spare[balancer] = &balancerStanding{healthy, max(1, had-max(1, had/4))}
		}
	}
	return spare, nil
}

// usuallyHealthy falls only with the groups' size, so replacements that never become healthy stop the roll.
func (n *nodeRoll) usuallyHealthy(balancer string, healthy int, pools []*pool) int {
	desired, detached := 0, 0
	for _, p := range pools {
		if slices.Contains(p.Balancers, balancer) {
			desired, detached = desired+p.Desired, detached+p.detached
		}
	}
	last, known := n.baselines[balancer]
	if !known {
		// An earlier run may have detached nodes whose replacements are still on their way.
		onTheirWay := min(detached, max(0, desired-healthy))
		last = baseline{healthy + onTheirWay, desired}
	}
	scaledDown := max(0, last.desired-desired)
	usual := max(healthy, last.healthy-scaledDown)
	n.baselines[balancer] = baseline{usual, desired}
	return usual
}
