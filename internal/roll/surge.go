package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/words"
)

// launchDelay is how long a group may take to answer a detach before rotator asks why.
const launchDelay = 30 * time.Second

// surge detaches as many nodes as there are free slots, so that their groups launch replacements.
func (n *nodeRoll) surge(ctx context.Context, pools []*pool, slots int, spare spareTargets) error {
	for _, p := range pools {
		slots -= p.detached
		if p.starved {
			slots += min(p.detached, p.Desired-p.attached) // those are not running, so they cost nothing
		}
	}
	chosen := map[*pool][]string{}
	n.balancersForbidSurge = false
	for ; slots > 0; slots-- {
		p, i := n.nextToDetach(pools, spare)
		if p == nil {
			break
		}
		spare.take(p, p.due[i].ID)
		p.due[i].Detached, p.detached, p.attached = true, p.detached+1, p.attached-1
		chosen[p] = append(chosen[p], p.due[i].ID)
	}
	if len(chosen) == 0 {
		return nil
	}
	n.balancersForbidSurge = false
	if err := n.guardUnlessWithin(ctx, guardServes); err != nil {
		return err
	}
	var failure error
	for _, p := range pools {
		if ids := chosen[p]; len(ids) > 0 {
			failure = cmp.Or(failure, n.detach(ctx, p, ids))
		}
	}
	return failure
}

func (n *nodeRoll) detach(ctx context.Context, p *pool, ids []string) error {
	if err := n.Cloud.Detach(ctx, p.Name, ids); err != nil {
		n.forgetCloud() // it may have happened all the same, or an instance may be gone
		return err
	}
	n.remember(n.detached, ids)
	n.Progress.Info(fmt.Sprintf("%s is launching replacements for %s", p.InstanceGroup, words.Some(ids)))
	return nil
}

// nextToDetach picks from the group with the most left to do for each slot it has, so that all end together.
func (n *nodeRoll) nextToDetach(pools []*pool, spare spareTargets) (best *pool, position int) {
	var bestNeed float64
	for _, p := range pools {
		if p.starved || p.ByHand() || p.detached >= p.maxSurge() {
			continue
		}
		i := slices.IndexFunc(p.due, func(c candidate) bool { return !c.Detached })
		if i < 0 {
			continue
		}
		if !spare.allows(p, p.due[i].ID) {
			n.balancersForbidSurge = n.balancersForbidSurge || p.detached == 0
			continue
		}
		need := float64(len(p.due)) / float64(p.detached+1)
		if p.due[i].held {
			need = -1 / need // after every group with a free node, and in the same order
		}
		if best == nil || need > bestNeed {
			best, position, bestNeed = p, i, need
		}
	}
	return best, position
}

// launchWait is a group that is short of instances.
type launchWait struct {
	lastLaunch time.Time // by the cloud's clock
	askAt      time.Time
	failure    string
}

// findStarved notes the groups for which EC2 has no capacity. One that is short but still launching is not asked about.
func (n *nodeRoll) findStarved(ctx context.Context, pools []*pool) {
	for _, p := range pools {
		if p.attached >= p.Desired {
			delete(n.launches, p.Name)
			continue
		}
		short, known := n.launches[p.Name]
		switch {
		case !known || p.lastLaunch.After(short.lastLaunch):
			short.lastLaunch, short.askAt = p.lastLaunch, time.Now().Add(launchDelay)
		case time.Now().After(short.askAt):
			// Without an answer the roll just keeps waiting for the group.
			failure, _ := n.Cloud.LaunchFailure(ctx, p.Name)
			if failure != "" && short.failure == "" {
				n.Progress.Warn(fmt.Sprintf("narrowing the surge: EC2 cannot launch for %s: %s", p.InstanceGroup, failure))
			}
			short.failure, short.askAt = failure, time.Now().Add(launchDelay)
		}
		n.launches[p.Name], p.starved = short, short.failure != ""
	}
}
