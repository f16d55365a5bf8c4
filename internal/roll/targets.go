package roll

import (
	"context"
	"slices"

	"rotator/internal/harm"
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
			usual := n.usuallyHealthy(balancer, len(healthy), pools)
			if last, known := n.baselines[balancer]; !known || usual != last {
				if err := n.Rotation.NoteBalancer(ctx, balancer, usual); err != nil {
					return nil, err
				}
				n.baselines[balancer] = usual
			}
			spare[balancer] = &balancerStanding{healthy, harm.Floor(usual.Healthy)}
		}
	}
	return spare, nil
}

// usuallyHealthy falls only with the groups' size, so replacements that never become healthy stop the roll,
// and the next run too.
func (n *nodeRoll) usuallyHealthy(balancer string, healthy int, pools []*pool) harm.Targets {
	desired, detached := 0, 0
	for _, p := range pools {
		if slices.Contains(p.Balancers, balancer) {
			desired, detached = desired+p.Desired, detached+p.detached
		}
	}
	last, known := n.baselines[balancer]
	if record := n.judge.Record; !known && record != nil && !n.judge.Waived {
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
