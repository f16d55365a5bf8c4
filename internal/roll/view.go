package roll

import (
	"context"
	"slices"
	"time"

	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// AWS has no watches, so the roller polls it. Nodes and pods are watched, and
// they are what a roll mostly waits for, so the inventory can be seconds old.
const (
	quickestSurvey   = 2 * time.Second
	slowestSurvey    = 12 * time.Second
	busyDelaysSurvey = 8 * time.Second
	// restPerSurvey is how many times a survey's own duration passes before the next.
	restPerSurvey = 10

	quickestTargetRead = wait.Settle
	slowestTargetRead  = 2 * time.Second
	newWaitAfter       = 15 * time.Second
)

// view is what the roller knows of the cloud.
type view struct {
	roster    Roster
	surveyDue time.Time
	// nodesServeUntil is for a roll of the masters, to which the nodes matter only for reaping.
	nodesServeUntil time.Time
	balancers       map[string]targetReading
	// The cloud's reads lag, so the roller remembers its own writes.
	ended, detached map[string]bool // by instance
	uncordoned      map[string]bool // by Node name
	// inherited are the machines that were there when the roll first saw a node.
	inherited map[string]bool
}

// targetReading is a balancer's targets, and how long that answer serves.
type targetReading struct {
	states map[string]cloud.TargetState
	at     time.Time
	serves time.Duration
}

// survey asks the cloud for its machines, unless the last answer still serves.
// Work that is ready goes first, for a while.
func (r *Roller) survey(ctx context.Context) error {
	overdue := time.Since(r.surveyDue)
	if overdue < 0 || r.busy && overdue < busyDelaysSurvey {
		return nil
	}
	began := time.Now()
	if began.Before(r.nodesServeUntil) {
		err := r.surveyMasters(ctx)
		if err == nil {
			r.surveyDue = nextSurvey(time.Since(began))
		}
		return err
	}
	roster, err := r.Rotation.Survey(ctx)
	if err != nil {
		return err
	}
	r.see(roster, time.Since(began))
	if r.rollsMasters {
		r.nodesServeUntil = time.Now().Add(slowestSurvey)
	}
	return nil
}

func nextSurvey(lastTook time.Duration) time.Time {
	return time.Now().Add(min(max(quickestSurvey, restPerSurvey*lastTook), slowestSurvey))
}

// see takes in a survey that has just been made.
func (r *Roller) see(roster Roster, took time.Duration) {
	if r.ended == nil {
		r.view = view{balancers: map[string]targetReading{}, ended: map[string]bool{}, detached: map[string]bool{}, uncordoned: map[string]bool{}}
	}
	r.roster = roster
	r.surveyDue = nextSurvey(took)
	r.applyOwnWrites()
	alive := r.roster.Where((*Machine).Alive)
	r.mostAlive = max(r.mostAlive, len(alive))
	if r.inherited == nil && slices.ContainsFunc(alive, func(machine Machine) bool { return !machine.Role.IsMaster() }) {
		r.inherited = map[string]bool{}
		for _, machine := range alive {
			r.inherited[machine.ID] = true
		}
	}
}

// refreshMasters asks the cloud about the masters now. The nodes would take so long that the answer would be old.
func (r *Roller) refreshMasters(ctx context.Context) error {
	clear(r.balancers)
	return r.surveyMasters(ctx)
}

func (r *Roller) surveyMasters(ctx context.Context) error {
	masters, err := r.Rotation.SurveyMasters(ctx)
	if err != nil {
		return err
	}
	nodeGroups := slices.DeleteFunc(r.roster.Groups, func(group Group) bool { return group.Role.IsMaster() })
	nodes := slices.DeleteFunc(r.roster.Machines, func(machine Machine) bool { return machine.Role.IsMaster() })
	r.roster = Roster{Groups: slices.Concat(masters.Groups, nodeGroups), Machines: slices.Concat(masters.Machines, nodes)}
	r.applyOwnWrites()
	return nil
}

// forgetCloud makes the next look ask the cloud everything again.
func (r *Roller) forgetCloud() {
	r.surveyDue, r.nodesServeUntil = time.Time{}, time.Time{}
	clear(r.balancers)
}

// remember adds a write that succeeded to ended or detached.
func (r *Roller) remember(written map[string]bool, ids []string) {
	for _, id := range ids {
		written[id] = true
	}
	r.applyOwnWrites()
}

func (r *Roller) applyOwnWrites() {
	for i := range r.roster.Machines {
		machine := &r.roster.Machines[i]
		if machine.Alive() && r.ended[machine.ID] {
			machine.State = cloud.Terminating
		}
		machine.Detached = machine.Detached || r.detached[machine.ID]
	}
}

// targetsOf reads a balancer often when a wait for it begins, and less often as it lasts.
func (r *Roller) targetsOf(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	last := r.balancers[balancer]
	age := time.Since(last.at)
	if age < last.serves {
		return last.states, nil
	}
	states, err := r.Cloud.Targets(ctx, balancer)
	if err != nil {
		return nil, err
	}
	serves := 2 * last.serves
	if waitIsNew := age > newWaitAfter; waitIsNew {
		serves = quickestTargetRead
	}
	r.balancers[balancer] = targetReading{states, time.Now(), min(serves, slowestTargetRead)}
	return states, nil
}

// nextTargetRead is how soon an answer about a balancer runs out, or 0 if none is in use.
func (r *Roller) nextTargetRead() time.Duration {
	var soonest time.Duration
	for _, reading := range r.balancers {
		if left := reading.serves - time.Since(reading.at); left > 0 && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}

// watchClosely follows a write to a balancer, whose effect is then soon seen.
func (r *Roller) watchClosely(balancer string) {
	r.balancers[balancer] = targetReading{r.balancers[balancer].states, time.Now(), quickestTargetRead}
}
