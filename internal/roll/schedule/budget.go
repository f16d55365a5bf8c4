package schedule

import (
	"slices"

	"rotator/internal/harm"
	"rotator/internal/kube"
)

// budget is how many nodes may be extra, and how many missing, across all groups.
type budget struct{ surge, unavailable int }

// budget allows one node until a canary has shown that the present template boots.
func (r *Round) budget() budget {
	if !r.permits.Replace.Go() {
		return budget{}
	}
	size, proven, starved := 0, false, false
	for _, g := range r.pools {
		size, proven, starved = size+g.Desired, proven || g.proven, starved || g.starved
	}
	allowed := budget{Surge(r.Pace.MaxSurge, max(size, 1)), Unavailable(r.Pace.MaxUnavailable, size)}
	if proven {
		return allowed
	}
	// The canary costs no capacity if it can be had by surging.
	canSurge := slices.ContainsFunc(r.pools, func(g *pool) bool {
		return !g.left && (g.detached > 0 || len(g.due) > 0 && g.maxSurge() > 0 && !g.ByHand())
	})
	if allowed.surge > 0 && canSurge && !starved && !r.balancersForbidSurge {
		return budget{surge: 1}
	}
	return budget{min(allowed.surge, 1), min(allowed.unavailable, 1)}
}

// startDrains takes out each node that its group can spare, a group at a time in turn.
func (r *Round) startDrains(unavailable int) {
	if _, waits := r.nodeInterval(); waits {
		return
	}
	for _, g := range r.pools {
		unavailable -= g.shortfall(0)
	}
	for started := true; started; {
		started = false
		for _, g := range r.pools {
			oneIsEnough := r.Pace.NodeInterval > 0 && len(r.drains) > 0
			if len(g.due) == 0 || g.ByHand() || oneIsEnough {
				continue
			}
			i := r.nextToDrain(g, unavailable)
			if i < 0 {
				continue
			}
			if g.due[i].ready {
				unavailable -= g.shortfall(1) - g.shortfall(0)
			}
			r.startDrain(g, i)
			started = true
		}
	}
}

func (r *Round) startDrain(g *pool, position int) {
	next := g.due[position]
	d := newDrain(*next.Machine, r.Now)
	if next.ready {
		g.ready--
	} else {
		d.readyAt = r.unreadySince[next.ID]
	}
	r.spare.take(g, next.ID)
	g.due, g.draining = slices.Delete(g.due, position, position+1), g.draining+1
	r.drains, r.draining[next.ID] = append(r.drains, d), true
}

// nextToDrain is the position of the node that a group can do without now, or -1.
func (r *Round) nextToDrain(g *pool, unavailable int) int {
	if first := g.due[0]; g.canSpare(first, unavailable, r.spare) || r.needsNoReplacement(g, first) {
		return 0
	}
	if g.shortfall(1) > 0 || len(g.absent) > 0 {
		return -1
	}
	// The group has a node to spare, so it is a load balancer that cannot lose the first.
	// A detached node has left its balancers already, so one that was set aside can be tried again.
	return slices.IndexFunc(g.due, func(c candidate) bool { return c.detached })
}

// needsNoReplacement reports whether a node may go whatever the budget. One that is not ready may still run
// its pods, so it goes first only where the operator lets nodes be missing, and then alone in its group.
func (r *Round) needsNoReplacement(g *pool, c candidate) bool {
	if c.ready || len(r.Standing.Together) > 0 {
		return false
	}
	node, joined := r.Cluster.NodeOf(c.ID)
	if node.Mark == kube.Retiring || !joined && r.Standing.Problems[c.ID].Stage != harm.Failing {
		return true
	}
	dead := r.Now.Sub(r.unreadySince[c.ID]) > brokenAfter
	return dead && min(Unavailable(r.Pace.MaxUnavailable, g.Desired), g.maxUnavailable()) > 0 &&
		g.draining == 0 && len(g.absent) == 0 && g.attached >= g.Desired
}
