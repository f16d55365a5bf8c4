package schedule

import (
	"slices"
	"time"

	"rotator/internal/kops"
)

// Masters schedules the masters one by one, each only while all others are healthy.
type Masters struct {
	// Tally counts a master as done once its replacement is healthy.
	Tally

	current     *Drain
	endedAt     time.Time // when the master was terminated whose replacement is awaited
	commonCause commonCause
	timings     *Timings
}

// NewMasters begins a roll, which adds what it sees to the timings.
func NewMasters(timings *Timings) *Masters { return &Masters{timings: timings} }

// Drains lists the drain that is under way, if any.
func (m *Masters) Drains() []*Drain {
	if m.current == nil {
		return nil
	}
	return []*Drain{m.current}
}

// Look returns the drain that is still under way, if any, and the masters to put back into service.
func (m *Masters) Look(p *Picture, permitted Permit) (*Drain, []Uncordon) {
	if d := m.current; d != nil && (!slices.Contains(IDs(p.DueMasters()), d.Machine.ID) || !permitted.Go() && d.stalled(p.Now)) {
		m.current = nil
	}
	return m.current, p.abandoned(permitted, func(machine *Machine) bool {
		return machine.Role.IsMaster() && (m.current == nil || m.current.Machine.ID != machine.ID)
	})
}

// Decide takes all that is wrong with the masters, and returns the drain to advance. If there is none, the outcome is the look's.
func (m *Masters) Decide(p *Picture, problems Problems, permitted Permit) (*Drain, Outcome) {
	due := p.DueMasters()
	p.addUnworking(problems)
	if len(problems) == 0 || len(due) >= m.Total {
		m.count(len(due))
	}
	var next Machine
	if len(due) > 0 {
		next = nextMaster(due, problems)
		delete(problems, next.ID)
	}
	if len(problems) == 0 && !m.endedAt.IsZero() {
		m.timings.masterBoots.Add(p.Now.Sub(m.endedAt))
		m.endedAt = time.Time{}
	}
	switch {
	case len(due) == 0:
		return nil, waitFor(p.Settling(problems))
	case len(problems) > 0:
		return nil, waitFor(problems.State())
	case m.current == nil && !permitted.Go():
		return nil, permitted.standBy()
	}
	// New masters may be why nodes fail, and the old ones all that still lets some work.
	if someReplaced := len(due) < len(p.RunningMasters()); someReplaced && !p.Mending {
		if outcome, holds := m.commonCause.holds(p); holds {
			return nil, outcome
		}
	}
	if interval, waits := p.masterInterval(); waits {
		return nil, waitFor(interval)
	}
	if m.current == nil {
		m.current = newDrain(next, p.Now)
	}
	return m.current, Outcome{}
}

// Draining is the outcome of a look after which the master is not yet empty.
func (m *Masters) Draining(p *Picture, permitted Permit) Outcome {
	outcome := waitFor(m.current.state())
	if outcome.Advanced = windingDown(m.Drains(), permitted); !outcome.Advanced {
		outcome.Err = outwaitedJobs(p, m.Drains())
	}
	return outcome
}

// Terminated notes that the drained master is gone.
func (m *Masters) Terminated(now time.Time) {
	noteDrain(&m.timings.masterDrains, m.current, now)
	m.endedAt = now
}

// addUnworking adds what the judge of harm holds against the masters that stay.
func (p *Picture) addUnworking(problems Problems) {
	for _, master := range p.RunningMasters() {
		if problem, fails := p.Standing.Problems[master.ID]; fails && problems[master.ID] == "" && !p.isDue(&master) && !p.Mending {
			problems[master.ID] = "it " + problem.Reason
		}
	}
}

// nextMaster prefers one that is out of service already, then the control plane.
func nextMaster(due []Machine, problems Problems) Machine {
	for _, prefers := range []func(Machine) bool{
		func(machine Machine) bool { return problems[machine.ID] != "" },
		func(machine Machine) bool { return machine.Role == kops.ControlPlane },
	} {
		if i := slices.IndexFunc(due, prefers); i >= 0 {
			return due[i]
		}
	}
	return due[0]
}
