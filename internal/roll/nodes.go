package roll

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/wait"
)

// brokenAfter tells a dead node from one that flapped while the masters changed.
const brokenAfter = 2 * time.Minute

// nodeRoll replaces the nodes of all groups under one budget. Each look
// works out from the fleet alone what may start, so a resume needs no record.
type nodeRoll struct {
	*Roller
	drains       []*drain                 // the earliest first
	draining     map[string]bool          // by instance
	marks        map[string]kube.NodeMark // as last sent, by Node name
	held         map[string]bool          // by Node name
	heldReadAt   time.Time
	unreadySince map[string]time.Time    // by instance
	launches     map[string]launchWait   // by group
	baselines    map[string]harm.Targets // by balancer
	total        int
	mostReady    int
	// balancersForbidSurge says that the last look could detach nothing, for want of healthy targets.
	balancersForbidSurge bool
}

// budget is how many nodes may be extra, and how many missing, across all groups.
type budget struct{ surge, unavailable int }

// Nodes replaces stale nodes, beginning from a fresh survey: a canary first, then as many at once as the budget allows.
func (r *Roller) Nodes(ctx context.Context, fleet Fleet) error {
	r.see(fleet, 0)
	n := &nodeRoll{
		Roller: r, draining: map[string]bool{}, marks: map[string]kube.NodeMark{},
		unreadySince: map[string]time.Time{}, launches: map[string]launchWait{}, baselines: map[string]harm.Targets{},
	}
	err := r.until(ctx, n.look)
	r.giveBack(ctx, err, n.drains)
	return err
}

func (n *nodeRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := n.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	due := n.machines(func(machine Machine) bool {
		return !machine.Role.IsMaster() && machine.Group != "" && n.mustGo(machine)
	})
	// A group would answer a detach by starting one of these.
	if waiting := warm(due); len(waiting) > 0 {
		return lookAgain, n.guardAndTerminate(ctx, waiting)
	}
	n.total = max(n.total, len(due))
	if n.total == 0 {
		return wait.State{}, n.steerPods(ctx)
	}
	if state, holds, err := n.commonCause(); holds && !n.Mending {
		return state, err
	}
	n.Progress.Count("nodes", n.total-len(due), n.total)
	n.keepDrainsOf(due)
	if err := n.findHeld(ctx); err != nil {
		return wait.State{}, err
	}

	pools := n.tally()
	n.findStarved(ctx, pools)
	spare, err := n.spareTargets(ctx, pools)
	if err != nil {
		return wait.State{}, err
	}
	allowed := n.budget(pools)
	n.startDrains(pools, allowed.unavailable, spare)
	// Marking every Node takes a while, which one replacement can spend booting.
	// More are not launched until it is known that Nodes can be marked at all.
	if allowed.surge > 1 {
		if err := n.steerPods(ctx); err != nil {
			return wait.State{}, err
		}
	}
	surgeErr := n.surge(ctx, pools, allowed.surge, spare) // kept for later, so that it leaves no node half drained
	if allowed.surge <= 1 {
		if err := n.steerPods(ctx); err != nil {
			return wait.State{}, err
		}
	}
	terminated, drainErr := n.advanceDrains(ctx)
	if err := cmp.Or(surgeErr, drainErr, n.setAsideHeld(ctx, pools, spare)); err != nil || terminated {
		return lookAgain, err
	}
	return n.waitingFor(pools)
}

// keepDrainsOf forgets the drains of machines that are gone.
func (n *nodeRoll) keepDrainsOf(due []Machine) {
	still := make(map[string]bool, len(n.drains))
	for _, machine := range due {
		if n.draining[machine.ID] {
			still[machine.ID] = true
		}
	}
	n.draining = still
	n.drains = slices.DeleteFunc(n.drains, func(d *drain) bool { return !still[d.machine.ID] })
}

// budget allows one node until a canary has shown that the present template boots.
func (n *nodeRoll) budget(pools []*pool) budget {
	size, proven, starved := 0, false, false
	for _, p := range pools {
		size, proven, starved = size+p.Desired, proven || p.proven, starved || p.starved
	}
	allowed := budget{Surge(n.Pace.MaxSurge, max(size, 1)), Unavailable(n.Pace.MaxUnavailable, size)}
	if proven {
		return allowed
	}
	// The canary costs no capacity if it can be had by surging.
	canSurge := slices.ContainsFunc(pools, func(p *pool) bool { return p.detached > 0 || len(p.due) > 0 && p.maxSurge() > 0 && !p.ByHand() })
	if allowed.surge > 0 && canSurge && !starved && !n.balancersForbidSurge {
		return budget{surge: 1}
	}
	return budget{min(allowed.surge, 1), min(allowed.unavailable, 1)}
}

// startDrains takes out each node that its group can spare, a group at a time in turn.
func (n *nodeRoll) startDrains(pools []*pool, unavailable int, spare spareTargets) {
	if _, pausing := n.nodePause(); pausing {
		return
	}
	for _, p := range pools {
		unavailable -= p.shortfall(0)
	}
	for started := true; started; {
		started = false
		for _, p := range pools {
			oneIsEnough := n.Pace.NodeInterval > 0 && len(n.drains) > 0
			if len(p.due) == 0 || p.ByHand() || oneIsEnough {
				continue
			}
			i := n.nextToDrain(p, unavailable, spare)
			if i < 0 {
				continue
			}
			next := p.due[i]
			if next.ready {
				unavailable -= p.shortfall(1) - p.shortfall(0)
				p.ready--
			}
			spare.take(p, next.ID)
			p.due, p.draining, started = slices.Delete(p.due, i, i+1), p.draining+1, true
			n.addDrain(next)
		}
	}
}

func (n *nodeRoll) addDrain(c candidate) {
	d := newDrain(c.Machine)
	if !c.ready {
		d.readyAt = n.unreadySince[c.ID]
	}
	n.drains, n.draining[c.ID] = append(n.drains, d), true
}

// nextToDrain is the position of the node that a group can do without now, or -1.
func (n *nodeRoll) nextToDrain(p *pool, unavailable int, spare spareTargets) int {
	if first := p.due[0]; p.canSpare(first, unavailable, spare) || n.needsNoReplacement(p, first) {
		return 0
	}
	if p.shortfall(1) > 0 || len(p.absent) > 0 {
		return -1
	}
	// Only a balancer keeps the first, so a held node that is out of it already has another try.
	return slices.IndexFunc(p.due, func(c candidate) bool { return c.Detached })
}

// needsNoReplacement reports whether a node may go whatever the budget. One that is not ready may still run
// its pods, so it goes first only where the operator lets nodes be missing, and then alone in its group.
func (n *nodeRoll) needsNoReplacement(p *pool, c candidate) bool {
	node, joined := n.Kube.NodeOf(c.ID)
	switch {
	case c.ready:
		return false
	case len(n.standing.Together) > 0:
		return false
	case node.Mark == kube.Retiring, !joined && n.standing.Problems[c.ID].Stage != harm.Failing:
		return true
	}
	dead := time.Since(n.unreadySince[c.ID]) > brokenAfter
	return dead && min(Unavailable(n.Pace.MaxUnavailable, p.Desired), p.maxUnavailable()) > 0 &&
		p.draining == 0 && len(p.absent) == 0 && p.attached >= p.Desired
}

func (n *nodeRoll) advanceDrains(ctx context.Context) (terminated bool, err error) {
	failure := n.advance(ctx, n.drains, true)
	var empty []Machine
	for _, d := range n.drains {
		if d.empty {
			empty = append(empty, d.machine)
		}
	}
	if len(empty) == 0 {
		return false, failure
	}
	return true, errors.Join(n.guardAndTerminate(ctx, empty), failure)
}
