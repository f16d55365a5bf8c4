package schedule

import (
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

// Nodes schedules the nodes of all groups under one budget: a canary first, then as many at once as the budget allows.
type Nodes struct {
	Tally

	drains       []*Drain                 // the earliest first
	draining     map[string]bool          // by instance
	marks        map[string]kube.NodeMark // as last written, by Node name
	held         map[string]bool          // by Node name
	heldReadAt   time.Time
	unreadySince map[string]time.Time    // by instance
	launches     map[string]launchWait   // by group
	usualTargets map[string]harm.Targets // by balancer
	mostReady    int
	// balancersForbidSurge says that the last look could detach nothing, for want of healthy targets.
	balancersForbidSurge bool

	commonCause commonCause
	timings     *Timings
	boots       bootWatch
}

// NewNodes begins a roll, which adds what it sees to the timings.
func NewNodes(timings *Timings) *Nodes {
	return &Nodes{
		draining: map[string]bool{}, marks: map[string]kube.NodeMark{}, unreadySince: map[string]time.Time{},
		launches: map[string]launchWait{}, usualTargets: map[string]harm.Targets{}, timings: timings, boots: newBootWatch(),
	}
}

// NodePermits is what may begin at one look. Near a window's end there may be time for a drain, but not for a boot as well.
type NodePermits struct{ Drain, Replace Permit }

// Round is one look at the nodes. Its caller answers its Questions, carries out what it then Decides,
// advances the Drains, and ends with Asides and Outcome.
type Round struct {
	*Nodes
	*Picture
	permits NodePermits
	pools   []*pool
	spare   spareTargets
	warm    int // stale warm instances that may not be terminated yet
}

// Questions is what a round needs to know beyond the picture.
type Questions struct {
	Held      bool     // which Nodes are Held
	Balancers []string // which of their targets are healthy
	Launches  []string // why these groups launch nothing
}

// Answers answers Questions.
type Answers struct {
	Held           map[string]bool
	Healthy        map[string][]string // instances, by balancer
	LaunchFailures map[string]string   // by group; "" if there was none, or no answer
}

// NodeActions is what a round has decided, beside the drains that it began.
type NodeActions struct {
	// Record has the balancers whose usual number of targets is new. Nothing else is done until they are stored.
	Record   map[string]harm.Targets
	Warnings []string
	Uncordon []Uncordon
	Marks    map[string]kube.NodeMark // by Node name
	Detach   []Detach
	// DetachFirst lets a canary boot while every Node is marked, which takes a while.
	// Any more wait for the marks, which show that Nodes can be written to at all.
	DetachFirst bool
}

// Look begins a round. If it returns none, these warm instances are to be terminated, or else the outcome is the look's.
func (n *Nodes) Look(p *Picture, permits NodePermits) (_ *Round, warm []Machine, _ Outcome) {
	if !permits.Drain.Go() && permits.Replace.Stop == nil {
		permits.Replace = permits.Drain
	}
	due, stillDraining := 0, make(map[string]bool, len(n.drains))
	for i := range p.Machines {
		machine := &p.Machines[i]
		if machine.Role.IsMaster() || machine.Group == "" || !p.isDue(machine) {
			continue
		}
		if due++; machine.State == cloud.Warm {
			warm = append(warm, *machine)
		} else if n.draining[machine.ID] {
			stillDraining[machine.ID] = true
		}
	}
	if len(warm) > 0 && permits.Replace.Go() {
		return nil, warm, waitFor(LookAgain)
	}
	n.count(due - len(warm))
	r := &Round{Nodes: n, Picture: p, permits: permits}
	if len(warm) > 0 && n.Total == 0 {
		return nil, nil, permits.Replace.standBy()
	}
	if n.Total == 0 {
		return r, nil, Outcome{}
	}
	if outcome, holds := n.commonCause.holds(p); holds && !p.Mending {
		return nil, nil, outcome
	}
	n.draining = stillDraining
	n.drains = slices.DeleteFunc(n.drains, func(d *Drain) bool {
		if !permits.Drain.Go() && d.stalled(p.Now) {
			delete(n.draining, d.Machine.ID)
		}
		return !n.draining[d.Machine.ID]
	})
	r.warm = len(warm)
	r.sortIntoPools()
	return r, nil, Outcome{}
}

// Questions asks which nodes are held at the start, and again only while a drain is stuck.
func (r *Round) Questions() Questions {
	anyStuck := slices.ContainsFunc(r.drains, func(d *Drain) bool { return d.stuck(r.Now) })
	return Questions{
		Held:      r.Total > 0 && r.permits.Drain.Go() && (r.held == nil || anyStuck && r.Now.Sub(r.heldReadAt) >= heldAfter),
		Balancers: r.balancersInUse(),
		Launches:  r.overdueLaunches(),
	}
}

// Decide begins the drains that may begin, and returns the other actions.
func (r *Round) Decide(answers Answers) NodeActions {
	if answers.Held != nil {
		r.held, r.heldReadAt = answers.Held, r.Now
	}
	for _, g := range r.pools {
		order(g.due, r.held)
	}
	actions := NodeActions{Warnings: r.findStarved(answers.LaunchFailures), Record: r.countTargets(answers.Healthy)}
	allowed := r.budget()
	if r.permits.Drain.Go() {
		r.startDrains(allowed.unavailable)
	}
	actions.Uncordon = r.abandoned(r.permits.Drain, func(machine *Machine) bool { return !machine.Role.IsMaster() && !r.draining[machine.ID] })
	actions.Marks = r.steerPods()
	actions.Detach, actions.DetachFirst = r.surge(allowed.surge), allowed.surge <= 1
	return actions
}

// Drains lists the drains that are under way.
func (n *Nodes) Drains() []*Drain { return n.drains }

// Drained lists the machines that are ready to be terminated.
func (n *Nodes) Drained() []Machine {
	var empty []Machine
	for _, d := range n.drains {
		if d.empty {
			empty = append(empty, d.Machine)
		}
	}
	return empty
}

// Terminated notes that the Drained machines are gone.
func (n *Nodes) Terminated(now time.Time) {
	for _, d := range n.drains {
		if !d.empty {
			continue
		}
		noteDrain(&n.timings.nodeDrains, d, now)
		if !d.Machine.Detached {
			n.boots.ordered(d.Machine.Group, now)
		}
	}
}
