package schedule

import (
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

// Claims schedules Karpenter's nodes. It makes their NodeClaims drift, so that Karpenter launches the replacements
// before it drains. Where nodes may be unavailable it deletes the NodeClaims, which no NodePool's budget delays.
type Claims struct {
	Tally

	held         map[string]bool      // by Node name, as at the start
	asked        map[string]request   // by instance, until it is gone
	unreadySince map[string]time.Time // by instance
	clearing     map[string]*Drain    // by instance
	// servingBefore is how many pods the workloads of deleted NodeClaims had ready.
	servingBefore map[kube.Workload]int
	commonCause   commonCause
	timings       *Timings
}

// request is what Karpenter was asked to do with a node.
type request struct {
	machine Machine
	at      time.Time
	deleted bool // and not just made to drift
}

// ClaimActions is what a look at Karpenter's nodes has decided.
type ClaimActions struct {
	Uncordon      []Uncordon
	Drift, Delete []Machine
	// Clear says to advance the drains of ToClear, after which Clearing has the outcome.
	Clear bool
	Outcome
}

// NewClaims begins a roll in which the Held nodes go last. It adds what it sees to the timings.
func NewClaims(held map[string]bool, timings *Timings) *Claims {
	return &Claims{
		held: held, asked: map[string]request{}, unreadySince: map[string]time.Time{},
		clearing: map[string]*Drain{}, servingBefore: map[kube.Workload]int{}, timings: timings,
	}
}

func (p *Picture) dueClaims() []Machine {
	return p.Where(func(machine *Machine) bool { return machine.Group == "" && p.isDue(machine) })
}

// Look counts, and returns the nodes that Karpenter has replaced as it was asked to. They count only now, since it may never get to one.
func (c *Claims) Look(p *Picture) (gone []Machine, advanced bool) {
	due, asked := p.dueClaims(), maps.Clone(c.asked)
	advanced = len(due) < c.Total-c.Done
	c.count(len(due))
	for _, machine := range due {
		delete(asked, machine.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(asked)) {
		gone = append(gone, asked[id].machine)
	}
	return gone, advanced
}

// Recorded forgets a node that is gone.
func (c *Claims) Recorded(machine Machine, now time.Time) {
	if took := now.Sub(c.asked[machine.ID].at); took < harm.TimeToJoin { // one that took longer was waiting for its turn
		c.timings.claims.Add(took)
	}
	delete(c.asked, machine.ID)
}

// Decide picks the NodeClaims that go next.
func (c *Claims) Decide(p *Picture, permitted Permit) ClaimActions {
	if c.Total == 0 {
		return ClaimActions{}
	}
	due := p.dueClaims()
	broken := c.broken(p, due)
	if outcome, holds := c.commonCause.holds(p); holds {
		return ClaimActions{Outcome: outcome}
	}
	c.dropClearings(p, due, permitted)
	actions := ClaimActions{Uncordon: p.abandoned(permitted, func(machine *Machine) bool {
		_, asked := c.asked[machine.ID]
		return machine.Group == "" && !asked && c.clearing[machine.ID] == nil
	})}
	var holds bool
	if actions.State, holds = awaitReplacements(p, due); holds {
		return actions
	}
	// Karpenter counts a broken node against its NodePool's budget, and may then replace none.
	if len(broken) > 0 && permitted.Go() {
		actions.Delete, actions.State = broken, LookAgain
		return actions
	}
	deletes := Unavailable(p.Pace.MaxUnavailable, c.Total) > 0
	if deletes {
		actions.State, holds = c.awaitLastBatch(p)
	}
	interval, waits := p.nodeInterval()
	switch {
	case holds || len(due) == 0:
	case !permitted.Go() && len(c.clearing)+c.takenUp(p, due) == 0:
		actions.Outcome = permitted.standBy()
		return actions
	case waits:
		actions.State = interval
	case deletes:
		actions.Delete, actions.State = c.next(p, due, Unavailable(p.Pace.MaxUnavailable, c.Total), 0, permitted), LookAgain
	default:
		actions.Drift = c.next(p, due, max(1, Surge(p.Pace.MaxSurge, c.Total)), c.takenUp(p, due), permitted)
		actions.For = "Karpenter to replace " + words.Count(len(due), "node")
		actions.Hint = "read the events of their NodeClaims, or pass --max-unavailable 1 to delete them whatever their NodePool's budgets say"
	}
	actions.Clear = true
	return actions
}

// Drifted notes that a node's NodeClaim was made to drift.
func (c *Claims) Drifted(machine Machine, now time.Time) {
	c.asked[machine.ID] = request{machine: machine, at: now}
}

// Deleting notes, before a NodeClaim is deleted, how many ready pods the workloads on its node have.
func (c *Claims) Deleting(p *Picture, machine Machine) {
	for _, pod := range p.podsOf(machine) {
		if _, known := c.servingBefore[pod.Workload]; !known && !pod.GoesWithMachine() && pod.Workload.Kind != kube.Bare {
			c.servingBefore[pod.Workload] = kube.CountServing(p.Cluster.PodsOf(pod.Workload))
		}
	}
}

// Deleted notes that a node's NodeClaim was deleted.
func (c *Claims) Deleted(machine Machine, now time.Time) {
	c.asked[machine.ID] = request{machine: machine, at: now, deleted: true}
}

// awaitReplacements asks for no more while a new node fails, or while none has been seen to work.
func awaitReplacements(p *Picture, due []Machine) (state wait.State, holds bool) {
	var first harm.Problem
	proven := false
	for _, machine := range p.Where(func(machine *Machine) bool {
		return machine.Group == "" && machine.State == cloud.Running && !p.isOutgoing(machine) && !p.IsLeft(machine)
	}) {
		problem, fails := p.Standing.Problems[machine.ID]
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

// awaitLastBatch lets the pods of deleted NodeClaims recover, because Karpenter launches only for those that are pending.
func (c *Claims) awaitLastBatch(p *Picture) (state wait.State, holds bool) {
	if len(c.asked) > 0 {
		return wait.State{For: "Karpenter to end " + words.Some(slices.Sorted(maps.Keys(c.asked))), Hint: "read Karpenter's log and the Node's events"}, true
	}
	for workload, before := range c.servingBefore {
		pods := slices.DeleteFunc(p.Cluster.PodsOf(workload), func(pod kube.Pod) bool { return pod.Finished })
		if kube.CountServing(pods) < min(before, len(pods)) {
			return wait.State{For: workload.Title() + " to be ready again", Hint: "read Karpenter's log"}, true
		}
	}
	clear(c.servingBefore)
	return state, false
}

// broken lists the nodes that have not been ready for long, and whose NodeClaims are not yet deleted.
func (c *Claims) broken(p *Picture, due []Machine) (broken []Machine) {
	for _, machine := range due {
		node, _ := p.Cluster.NodeOf(machine.ID)
		since, wasUnready := c.unreadySince[machine.ID]
		switch {
		case node.Ready:
			delete(c.unreadySince, machine.ID)
		case !wasUnready:
			c.unreadySince[machine.ID] = p.Now
		case p.Now.Sub(since) > brokenAfter && !c.asked[machine.ID].deleted:
			broken = append(broken, machine)
		}
	}
	return broken
}

// next picks nodes not yet asked for, for the slots that are not taken: one until a canary has gone, and the held ones last.
// Without a permit it picks only those that rotator has begun to clear.
func (c *Claims) next(p *Picture, due []Machine, slots, taken int, permitted Permit) []Machine {
	if canary := len(due) == c.Total; canary || p.Pace.NodeInterval > 0 {
		slots = 1
	}
	var free, held []Machine
	for _, machine := range due {
		if _, asked := c.asked[machine.ID]; asked || !permitted.Go() && c.clearing[machine.ID] == nil {
			continue
		}
		if node, _ := p.Cluster.NodeOf(machine.ID); c.held[node.Name] {
			held = append(held, machine)
		} else {
			free = append(free, machine)
		}
	}
	return c.harmless(p, slices.Concat(free, held), slots-taken)
}

func (c *Claims) takenUp(p *Picture, due []Machine) (count int) {
	for _, machine := range due {
		if c.isTakenUp(p, machine) {
			count++
		}
	}
	return count
}

// isTakenUp reports whether Karpenter is replacing a node, or may be about to. A drifted node that it leaves alone uses no slot.
func (c *Claims) isTakenUp(p *Picture, machine Machine) bool {
	node, _ := p.Cluster.NodeOf(machine.ID)
	return node.Disrupted || p.Now.Sub(c.asked[machine.ID].at) < takenUpWithin
}
