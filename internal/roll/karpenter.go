package roll

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// takenUpWithin is several of the rounds in which Karpenter looks for drifted nodes.
const takenUpWithin = time.Minute

// claimRoll has Karpenter replace its stale nodes.
type claimRoll struct {
	*Roller
	total, left  int
	held         map[string]bool      // by Node name, as at the start
	asked        map[string]request   // by instance, until it is gone
	unreadySince map[string]time.Time // by instance
	clearing     map[string]*drain    // by instance: rotator moves first what Karpenter would harm
	// servingBefore is how many pods the workloads of deleted NodeClaims had ready.
	servingBefore map[kube.Workload]int
}

// request is what Karpenter was asked to do with a node.
type request struct {
	machine Machine
	at      time.Time
	deleted bool // and not just marked as drifted
}

// NodeClaims marks stale NodeClaims as drifted, so that Karpenter launches their replacements
// before it drains them. Where nodes may be unavailable it deletes them, which no NodePool's budget delays.
func (r *Roller) NodeClaims(ctx context.Context) error {
	held, err := r.heldNodes(ctx)
	if err != nil {
		return err
	}
	c := &claimRoll{
		Roller: r, held: held, asked: map[string]request{}, unreadySince: map[string]time.Time{},
		clearing: map[string]*drain{}, servingBefore: map[kube.Workload]int{},
	}
	err = r.until(ctx, c.look)
	r.giveBack(ctx, err, c.clearings())
	return err
}

func (c *claimRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := c.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	due := c.machines(func(machine Machine) bool { return machine.Group == "" && c.mustGo(machine) })
	c.advanced = len(due) < c.left
	c.total, c.left = max(c.total, len(due)), len(due)
	if c.total == 0 {
		return wait.State{}, nil
	}
	c.Progress.Count("Karpenter nodes", c.total-len(due), c.total)
	if err := c.recordGone(ctx, due); err != nil {
		return wait.State{}, err
	}
	broken := c.broken(due)
	if state, holds, err := c.commonCause(); holds {
		return state, err
	}
	if state, holds := c.awaitReplacements(due); holds {
		return state, nil
	}
	// Karpenter counts a broken node against its NodePool's budget, and may then drift none.
	if len(broken) > 0 {
		return lookAgain, c.deleteClaims(ctx, broken)
	}
	ask := c.driftNext
	if Unavailable(c.Pace.MaxUnavailable, c.total) > 0 {
		ask = c.deleteNext
	}
	state, err := ask(ctx, due)
	if err != nil {
		return state, err
	}
	return c.clear(ctx, due, state)
}

// awaitReplacements asks for no more while a new node fails, or while none has been seen to work.
func (c *claimRoll) awaitReplacements(due []Machine) (state wait.State, holds bool) {
	var first harm.Problem
	proven := false
	for _, machine := range c.machines(func(machine Machine) bool {
		return machine.Group == "" && machine.State == cloud.Running && !c.mustGo(machine)
	}) {
		problem, fails := c.standing.Problems[machine.ID]
		proven = proven || !fails
		if fails && (first.ID == "" || problem.Stage == harm.Failing) {
			first = problem
		}
	}
	if len(due) == 0 || first.ID == "" || proven && first.Stage != harm.Failing {
		return state, false
	}
	return wait.State{
		For:  fmt.Sprintf("Karpenter's new node %s, which %s", first.ID, first.Reason),
		Hint: "find why that does not work on a new node, or pass " + harm.Override,
	}, true
}

// recordGone counts a node as replaced once it is, which Karpenter may never get to.
func (c *claimRoll) recordGone(ctx context.Context, due []Machine) error {
	gone := maps.Clone(c.asked)
	for _, machine := range due {
		delete(gone, machine.ID)
	}
	for id, done := range gone {
		if err := c.ending(ctx, []Machine{done.machine}); err != nil {
			return err
		}
		delete(c.asked, id)
		c.replaced++
	}
	return nil
}

func (c *claimRoll) broken(due []Machine) []Machine {
	var broken []Machine
	for _, machine := range due {
		node, _ := c.Kube.NodeOf(machine.ID)
		since, wasUnready := c.unreadySince[machine.ID]
		switch {
		case node.Ready:
			delete(c.unreadySince, machine.ID)
		case !wasUnready:
			c.unreadySince[machine.ID] = time.Now()
		case time.Since(since) > brokenAfter && !c.asked[machine.ID].deleted:
			broken = append(broken, machine)
		}
	}
	return broken
}

// next picks up to so many of the nodes not yet asked for: one until a canary has gone, and the held ones last.
func (c *claimRoll) next(due []Machine, slots, taken int) []Machine {
	if canary := len(due) == c.total; canary || c.Pace.NodeInterval > 0 {
		slots = 1
	}
	var free, held []Machine
	for _, machine := range due {
		if _, asked := c.asked[machine.ID]; asked {
			continue
		}
		if node, _ := c.Kube.NodeOf(machine.ID); c.held[node.Name] {
			held = append(held, machine)
		} else {
			free = append(free, machine)
		}
	}
	return c.harmless(slices.Concat(free, held), slots-taken)
}

func (c *claimRoll) driftNext(ctx context.Context, due []Machine) (wait.State, error) {
	if len(due) == 0 {
		return wait.State{}, nil
	}
	if state, pausing := c.nodePause(); pausing {
		return state, nil
	}
	taken := 0
	for _, machine := range due {
		if c.isTakenUp(machine) {
			taken++
		}
	}
	batch := c.next(due, max(1, Surge(c.Pace.MaxSurge, c.total)), taken)
	return wait.State{
		For:  fmt.Sprintf("Karpenter to replace %s", words.Count(len(due), "node")),
		Hint: "read the events of their NodeClaims, or pass --max-unavailable 1 to delete them whatever their NodePool's budgets say",
	}, c.driftClaims(ctx, batch)
}

// isTakenUp is false for a marked node that Karpenter leaves alone, which is held by something and costs nothing.
func (c *claimRoll) isTakenUp(machine Machine) bool {
	node, _ := c.Kube.NodeOf(machine.ID)
	return node.Disrupted || time.Since(c.asked[machine.ID].at) < takenUpWithin
}

// deleteNext lets each batch's pods recover first, because Karpenter launches only for those that are pending.
func (c *claimRoll) deleteNext(ctx context.Context, due []Machine) (wait.State, error) {
	if len(c.asked) > 0 {
		return wait.State{For: "Karpenter to end " + words.Some(slices.Sorted(maps.Keys(c.asked))), Hint: "read Karpenter's log and the Node's events"}, nil
	}
	for workload, before := range c.servingBefore {
		pods := slices.DeleteFunc(c.Kube.PodsOf(workload), func(pod kube.Pod) bool { return pod.Finished })
		if kube.CountServing(pods) < min(before, len(pods)) {
			return wait.State{For: fmt.Sprintf("%s %s to be ready again", workload.Kind, workload.Ref), Hint: "read Karpenter's log"}, nil
		}
	}
	clear(c.servingBefore)
	if len(due) == 0 {
		return wait.State{}, nil
	}
	if state, pausing := c.nodePause(); pausing {
		return state, nil
	}
	return lookAgain, c.deleteClaims(ctx, c.next(due, Unavailable(c.Pace.MaxUnavailable, c.total), 0))
}

func (c *claimRoll) driftClaims(ctx context.Context, batch []Machine) error {
	return c.eachNode(ctx, batch, func(machine Machine, node kube.Node) error {
		if err := c.Kube.DriftNodeClaim(ctx, node.Name); err != nil {
			return err
		}
		c.asked[machine.ID] = request{machine: machine, at: time.Now()}
		c.Progress.Info("marked as drifted the NodeClaim of " + describe(machine))
		return nil
	})
}

func (c *claimRoll) deleteClaims(ctx context.Context, batch []Machine) error {
	return c.eachNode(ctx, batch, func(machine Machine, node kube.Node) error {
		for _, pod := range c.Kube.PodsOn(node.Name) {
			if _, known := c.servingBefore[pod.Workload]; !known && !pod.GoesWithMachine() && pod.Workload.Kind != kube.Bare {
				c.servingBefore[pod.Workload] = kube.CountServing(c.Kube.PodsOf(pod.Workload))
			}
		}
		if err := c.Kube.DeleteNodeClaim(ctx, node.Name); err != nil {
			return err
		}
		c.asked[machine.ID] = request{machine: machine, at: time.Now(), deleted: true}
		c.Progress.Info("deleted the NodeClaim of " + describe(machine))
		return nil
	})
}

// eachNode runs the guard, then asks for each machine. One with no Node names no NodeClaim, and is terminated.
func (c *claimRoll) eachNode(ctx context.Context, batch []Machine, ask func(Machine, kube.Node) error) error {
	if len(batch) == 0 {
		return nil
	}
	if err := c.guard(ctx); err != nil {
		return err
	}
	for _, machine := range batch {
		var err error
		if node, joined := c.Kube.NodeOf(machine.ID); joined {
			err = ask(machine, node)
		} else {
			err = c.terminate(ctx, []Machine{machine})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
