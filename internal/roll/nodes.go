package roll

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/exit"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// brokenAfter tells a dead node from one that flapped while the masters changed.
const brokenAfter = 2 * time.Minute

// nodeRoll replaces the nodes of all groups under one budget. Each look
// works out from the fleet alone what may start, so a resume needs no record.
type nodeRoll struct {
	*Roller
	drains       map[string]*drain
	held         map[string]bool // by Node name
	marks        map[string]kube.NodeMark
	unreadySince map[string]time.Time
	shortSince   map[string]time.Time // by group
	launchFailed map[string]string    // by group
	mostHealthy  map[string]int       // by balancer
	total        int
	mostReady    int
	// balancersForbidSurge says that the last look could detach nothing, for want of healthy targets.
	balancersForbidSurge bool
}

// budget is how many nodes may be extra, and how many missing, across all groups.
type budget struct{ surge, unavailable int }

// Nodes replaces stale nodes: a canary first, then as many at once as the budget allows.
func (r *Roller) Nodes(ctx context.Context) error {
	n := &nodeRoll{
		Roller: r, drains: map[string]*drain{}, marks: map[string]kube.NodeMark{}, mostHealthy: map[string]int{},
		unreadySince: map[string]time.Time{}, shortSince: map[string]time.Time{}, launchFailed: map[string]string{},
	}
	return r.until(ctx, n.look)
}

func (n *nodeRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := n.reap(ctx); reaped {
		return lookAgain, err
	}
	due := n.machines(func(machine Machine) bool {
		return !machine.Role.IsMaster() && machine.Group != "" && n.mustGo(machine)
	})
	// A group would answer a detach by starting one of these.
	if warm := slices.DeleteFunc(slices.Clone(due), func(machine Machine) bool { return machine.State != cloud.Warm }); len(warm) > 0 {
		return lookAgain, n.guardAndTerminate(ctx, warm)
	}
	if err := n.steerPods(ctx); err != nil {
		return wait.State{}, err
	}
	if n.total = max(n.total, len(due)); n.total == 0 {
		return wait.State{}, nil
	}
	n.Progress.Count("nodes", n.total-len(due), n.total)
	if err := n.findHeld(ctx); err != nil {
		return wait.State{}, err
	}
	still := map[string]bool{}
	for _, machine := range due {
		still[machine.ID] = true
	}
	maps.DeleteFunc(n.drains, func(id string, _ *drain) bool { return !still[id] })

	pools := n.tally()
	n.findStarved(ctx, pools)
	allowed := n.budget(pools)
	n.startDrains(pools, allowed.unavailable)
	// A group that refuses a detach must not leave other nodes half drained.
	surgeErr := n.surge(ctx, pools, allowed.surge)
	if terminated, err := n.advanceDrains(ctx); terminated || err != nil || surgeErr != nil {
		return lookAgain, cmp.Or(surgeErr, err)
	}
	return n.waitingFor(pools)
}

// steerPods makes evicted pods prefer new nodes, and undoes that where a rollback spared a node.
func (n *nodeRoll) steerPods(ctx context.Context) error {
	wanted := map[string]kube.NodeMark{}
	for _, machine := range n.fleet.Machines {
		node, joined := n.Kube.NodeOf(machine.ID)
		if !joined || machine.Role.IsMaster() || machine.State != cloud.Running || node.Mark == kube.Retiring || n.drains[machine.ID] != nil {
			continue
		}
		mark := kube.Unmarked
		if n.mustGo(machine) {
			mark = kube.Avoided
		}
		if sent, known := n.marks[node.Name]; node.Mark != mark && (!known || sent != mark) {
			wanted[node.Name] = mark
		}
	}
	err := wait.Each(ctx, slices.Sorted(maps.Keys(wanted)), func(name string) error { return n.Kube.MarkNode(ctx, name, wanted[name]) })
	if err == nil {
		maps.Copy(n.marks, wanted)
	}
	return err
}

// findHeld lets nodes that a budget holds go last, so that they take no slot from the others.
func (n *nodeRoll) findHeld(ctx context.Context) error {
	if n.held != nil {
		return nil
	}
	names, err := n.Kube.HeldNodes(ctx)
	if err != nil {
		return err
	}
	n.held = map[string]bool{}
	for _, name := range names {
		n.held[name] = true
	}
	return nil
}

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
func (n *nodeRoll) startDrains(pools []*pool, unavailable int) {
	missing := 0
	for _, p := range pools {
		missing += p.shortfall(0)
	}
	_, pausing := n.pause(false)
	for started := true; started && !pausing; {
		started = false
		for _, p := range pools {
			if len(p.due) == 0 || p.ByHand() || n.Pace.NodeInterval > 0 && len(n.drains) > 0 {
				continue
			}
			next, cost := p.due[0], 0
			if next.ready {
				cost = 1
			}
			after := p.shortfall(cost)
			affordable := after == 0 || after <= p.maxUnavailable() && missing-p.shortfall(0)+after <= unavailable
			if !affordable && !n.servesNothing(next) {
				continue
			}
			missing += after - p.shortfall(0)
			p.ready, p.due, started = p.ready-cost, p.due[1:], true
			n.drains[next.ID] = newDrain(next.Machine)
		}
	}
}

func (n *nodeRoll) servesNothing(c candidate) bool {
	node, joined := n.Kube.NodeOf(c.ID)
	return !c.ready && (!joined || node.Mark == kube.Retiring || time.Since(n.unreadySince[c.ID]) > brokenAfter)
}

func (n *nodeRoll) sortedDrains() []*drain {
	return slices.SortedFunc(maps.Values(n.drains), func(a, b *drain) int { return cmp.Compare(a.machine.ID, b.machine.ID) })
}

func (n *nodeRoll) advanceDrains(ctx context.Context) (terminated bool, err error) {
	drains := n.sortedDrains()
	for _, d := range drains {
		if err := n.readBalancers(ctx, d); err != nil {
			return false, err
		}
	}
	// One node's failure must not keep the others from being terminated.
	failures := wait.Each(ctx, drains, func(d *drain) error { return n.advance(ctx, d) })
	var empty []Machine
	for _, d := range drains {
		n.advanced = n.advanced || d.advanced
		if d.waitingFor == "" {
			empty = append(empty, d.machine)
		}
	}
	if len(empty) == 0 {
		return false, failures
	}
	return true, n.guardAndTerminate(ctx, empty)
}

func (n *nodeRoll) waitingFor(pools []*pool) (wait.State, error) {
	var reasons, byHand []string
	state := wait.State{Hint: "read the instance's console output, or terminate it so that its group tries again"}
	for _, d := range n.sortedDrains() {
		reasons, state.Hint = append(reasons, d.waitingFor), drainHint
	}
	ready, left := 0, 0
	for _, p := range pools {
		ready += p.ready
		switch {
		case p.ByHand():
			byHand = append(byHand, words.Map(p.due, func(c candidate) string { return c.ID })...)
			continue
		case p.starved:
			reasons = append(reasons, fmt.Sprintf("EC2 to launch a node for %s (%s)", p.InstanceGroup, n.launchFailed[p.Name]))
			state.Hint = "free some capacity, or pass --max-unavailable 1 to replace nodes in place"
		case len(p.absent) > 0 && (len(p.due) > 0 || p.shortfall(0) > 0):
			reasons = append(reasons, words.Some(p.absent)+" to join and be ready")
		case p.attached < p.Desired && (len(p.due) > 0 || p.shortfall(0) > 0):
			reasons = append(reasons, p.InstanceGroup+" to launch a node")
		}
		left += len(p.due)
	}
	state.Advanced, n.mostReady = ready > n.mostReady, max(n.mostReady, ready)
	state.For = words.Some(reasons)
	if paused, pausing := n.pause(false); pausing && left > 0 {
		return paused, nil
	}
	switch {
	case state.For == "" && left > 0:
		state.For = fmt.Sprintf("room to replace %s within the budget, the groups' own limits and their load balancers", words.Count(left, "node"))
		state.Hint = "raise --max-surge or --max-unavailable, or add a node behind that load balancer"
	case state.For == "" && len(byHand) > 0:
		return state, exit.Paused.Errorf("%s must be replaced, and their groups set drainAndTerminate to false", words.Some(byHand)).
			WithHint("replace them yourself, then run the same command again")
	}
	return state, nil
}
