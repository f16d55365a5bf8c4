package roll

import (
	"context"
	"time"

	"rotator/pkg/cloud"
)

// AWS has no watches, so the roller polls it. Nodes and pods are watched, and
// they are what a roll mostly waits for, so the inventory can be seconds old.
const (
	quickestSurvey = 2 * time.Second
	slowestSurvey  = 12 * time.Second
	// restPerSurvey is how many times a survey's own duration passes before the next.
	restPerSurvey = 10

	quickestTargetRead = 200 * time.Millisecond
	slowestTargetRead  = 2 * time.Second
)

// view is what the roller knows of the cloud.
type view struct {
	fleet     Fleet
	surveyDue time.Time
	balancers map[string]targetReading
	// The cloud's reads lag, so the roller remembers its own writes.
	ended, detached map[string]bool
}

func newView(fleet Fleet) view {
	return view{fleet: fleet, balancers: map[string]targetReading{}, ended: map[string]bool{}, detached: map[string]bool{}}
}

// targetReading is a balancer's targets, and how long that answer serves.
type targetReading struct {
	states map[string]cloud.TargetState
	at     time.Time
	serves time.Duration
}

// survey asks the cloud for its machines, unless the last answer still serves.
func (r *Roller) survey(ctx context.Context) error {
	if time.Now().Before(r.surveyDue) {
		return nil
	}
	began := time.Now()
	fleet, err := r.Rotation.Survey(ctx)
	if err != nil {
		return err
	}
	if r.ended == nil {
		r.view, r.allowance = newView(fleet), terminationsAllowed(len(fleet.Machines))
	}
	r.fleet = fleet
	r.surveyDue = time.Now().Add(min(max(quickestSurvey, restPerSurvey*time.Since(began)), slowestSurvey))
	r.applyOwnWrites()
	return nil
}

// forgetCloud makes the next look ask the cloud everything again.
func (r *Roller) forgetCloud() {
	r.surveyDue = time.Time{}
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
	for i := range r.fleet.Machines {
		machine := &r.fleet.Machines[i]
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
	serves := min(2*last.serves, slowestTargetRead)
	if waitIsNew := age > 2*slowestTargetRead; waitIsNew {
		serves = quickestTargetRead
	}
	r.balancers[balancer] = targetReading{states, time.Now(), serves}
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

func (r *Roller) machines(matches func(Machine) bool) []Machine {
	var found []Machine
	for _, machine := range r.fleet.Machines {
		if matches(machine) {
			found = append(found, machine)
		}
	}
	return found
}

func (r *Roller) balancersOf(machine Machine) []string {
	for _, group := range r.fleet.Groups {
		if group.Name == machine.Group {
			return group.Balancers
		}
	}
	return nil
}
