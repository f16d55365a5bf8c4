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

// spareTargets lets a balancer lose a quarter of the healthy targets that it had: at least one, and never the last.
func (n *nodeRoll) spareTargets(ctx context.Context, pools []*pool) (spareTargets, error) {
	detached := map[string]int{}
	for _, p := range pools {
		for _, balancer := range p.Balancers {
			detached[balancer] += p.detached
		}
	}
	spare := spareTargets{}
	for balancer, out := range detached {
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
		// An autoscaler may have changed the size, which shows whenever the roll has nothing out.
		atRest := out == 0 && len(n.drains) == 0 && !anyAbsent(pools)
		if _, known := n.mostHealthy[balancer]; !known || atRest {
			n.mostHealthy[balancer] = len(healthy) + out
		}
		had := max(n.mostHealthy[balancer], len(healthy))
		spare[balancer] = &balancerStanding{healthy, max(1, had-max(1, had/4))}
	}
	return spare, nil
}

func anyAbsent(pools []*pool) bool {
	return slices.ContainsFunc(pools, func(p *pool) bool { return len(p.absent) > 0 || p.attached < p.Desired })
}
