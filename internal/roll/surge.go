package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// launchDelay is how long a group may take to answer a detach before rotator asks why.
const launchDelay = 30 * time.Second

// surge detaches as many nodes as there are free slots, so that their groups launch replacements.
func (n *nodeRoll) surge(ctx context.Context, pools []*pool, slots int) error {
	for _, p := range pools {
		slots -= p.detached
		if p.starved {
			slots += min(p.detached, p.Desired-p.attached) // those are not running, so they cost nothing
		}
	}
	spare, err := n.spareTargets(ctx, pools)
	if err != nil {
		return err
	}
	chosen := map[*pool][]string{}
	n.balancersForbidSurge = false
	for ; slots > 0; slots-- {
		p, i := n.nextToDetach(pools, spare)
		if p == nil {
			break
		}
		id := p.due[i].ID
		for _, balancer := range p.Balancers {
			if n.targets[balancer][id] == cloud.Healthy {
				spare[balancer]--
			}
		}
		p.due[i].Detached, p.detached, p.attached = true, p.detached+1, p.attached-1
		chosen[p] = append(chosen[p], id)
	}
	if len(chosen) == 0 {
		return nil
	}
	n.balancersForbidSurge = false
	if err := n.guard(ctx); err != nil {
		return err
	}
	n.resurvey()
	for _, p := range pools {
		if len(chosen[p]) == 0 {
			continue
		}
		if err := n.Cloud.Detach(ctx, p.Name, chosen[p]); err != nil {
			return err
		}
		for _, id := range chosen[p] {
			n.detached[id] = true
		}
		n.Progress.Info(fmt.Sprintf("%s is launching replacements for %s", p.InstanceGroup, words.Some(chosen[p])))
	}
	return nil
}

// nextToDetach picks from the group with the most left to do for each slot it has, so that all end together.
func (n *nodeRoll) nextToDetach(pools []*pool, spare map[string]int) (best *pool, position int) {
	var bestNeed float64
	for _, p := range pools {
		if p.starved || p.ByHand() || p.detached >= p.maxSurge() {
			continue
		}
		i := slices.IndexFunc(p.due, func(c candidate) bool { return !c.Detached })
		if i < 0 {
			continue
		}
		if slices.ContainsFunc(p.Balancers, func(balancer string) bool {
			return n.targets[balancer][p.due[i].ID] == cloud.Healthy && spare[balancer] <= 0
		}) {
			n.balancersForbidSurge = n.balancersForbidSurge || p.detached == 0
			continue
		}
		need := float64(len(p.due)) / float64(p.detached+1)
		if p.due[i].held {
			need = -1 / need
		}
		if best == nil || need > bestNeed {
			best, position, bestNeed = p, i, need
		}
	}
	return best, position
}

// spareTargets is how many healthy targets each balancer can still lose:
// a quarter of those it had, at least one, and never the last.
func (n *nodeRoll) spareTargets(ctx context.Context, pools []*pool) (map[string]int, error) {
	detached := map[string]int{}
	for _, p := range pools {
		for _, balancer := range p.Balancers {
			detached[balancer] += p.detached
		}
	}
	spare := map[string]int{}
	for balancer, out := range detached {
		targets, err := n.targetsOf(ctx, balancer)
		if err != nil {
			return nil, err
		}
		healthy := 0
		for id, state := range targets {
			if state == cloud.Healthy && !n.detached[id] && !n.ended[id] && n.drains[id] == nil {
				healthy++
			}
		}
		if _, known := n.mostHealthy[balancer]; !known || out+len(n.drains) == 0 && !anyAbsent(pools) {
			n.mostHealthy[balancer] = healthy + out
		}
		had := max(n.mostHealthy[balancer], healthy)
		spare[balancer] = healthy - max(1, had-max(1, had/4))
	}
	return spare, nil
}

func anyAbsent(pools []*pool) bool {
	return slices.ContainsFunc(pools, func(p *pool) bool { return len(p.absent) > 0 || p.attached < p.Desired })
}

// findStarved notes the groups for which EC2 has no capacity.
func (n *nodeRoll) findStarved(ctx context.Context, pools []*pool) {
	for _, p := range pools {
		since, short := n.shortSince[p.Name]
		switch {
		case p.attached >= p.Desired:
			delete(n.shortSince, p.Name)
			delete(n.launchFailed, p.Name)
		case !short:
			n.shortSince[p.Name] = time.Now()
		case time.Since(since) > launchDelay:
			n.shortSince[p.Name] = time.Now()
			// Without an answer the roll just keeps waiting for the group.
			failure, _ := n.Cloud.LaunchFailure(ctx, p.Name)
			if failure != "" && n.launchFailed[p.Name] == "" {
				n.Progress.Warn(fmt.Sprintf("narrowing the surge: EC2 cannot launch for %s: %s", p.InstanceGroup, failure))
			}
			n.launchFailed[p.Name] = failure
		}
		p.starved = n.launchFailed[p.Name] != ""
	}
}
