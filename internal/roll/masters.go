package roll

import (
	"cmp"
	"context"
	"maps"
	"time"

	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// masterRoll carries out what a schedule.Masters decides.
type masterRoll struct {
	*Roller
	scheduler *schedule.Masters
}

// Masters replaces stale masters one by one, each only while all others are
// healthy, and returns when all are. It waits on nothing but masters.
func (r *Roller) Masters(ctx context.Context) error {
	r.rollsMasters = true
	// A head start. If it fails, the first look surveys everything.
	if masters, err := r.Rotation.SurveyMasters(ctx); err == nil {
		r.see(masters, 0)
	}
	m := masterRoll{r, schedule.NewMasters(r.timings())}
	err := r.until(ctx, m.look)
	r.giveBack(ctx, err, m.scheduler.Drains())
	return err
}

func (m masterRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := m.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	permitted := m.ask(permit.ReplaceMaster)
	draining, abandoned := m.scheduler.Look(m.picture(), permitted)
	if err := m.uncordonOnce(ctx, abandoned); err != nil {
		return wait.State{}, err
	}
	problems, err := m.masterProblems(ctx, draining)
	if err != nil {
		return wait.State{}, err
	}
	d, outcome := m.scheduler.Decide(m.picture(), problems, permitted)
	m.count("masters", m.scheduler.Tally)
	if d == nil {
		return m.end(ctx, outcome)
	}
	// The only master has to stay reachable for its own drain.
	leaveBalancers := len(m.roster.RunningMasters()) > 1
	if err := m.advance(ctx, m.scheduler.Drains(), leaveBalancers); err != nil || !d.Empty() {
		outcome := m.scheduler.Draining(m.picture(), permitted)
		return outcome.State, cmp.Or(err, outcome.Err)
	}
	return m.retire(ctx, d)
}

// retire terminates a drained master. The last look at the others comes after everything that takes time.
func (m masterRoll) retire(ctx context.Context, d *schedule.Drain) (wait.State, error) {
	if err := m.guard(ctx); err != nil {
		return wait.State{}, err
	}
	if joinedMeanwhile := d.AwaitsCordon(m.picture()); joinedMeanwhile {
		return lookAgain, nil
	}
	if err := m.leaving(ctx, []Machine{d.Machine}); err != nil {
		return wait.State{}, err
	}
	if err := m.refreshMasters(ctx); err != nil {
		return wait.State{}, err
	}
	problems, err := m.masterProblems(ctx, d)
	delete(problems, d.Machine.ID)
	if err != nil || len(problems) > 0 {
		return problems.State(), err
	}
	if err := m.terminate(ctx, []Machine{d.Machine}); err != nil {
		return lookAgain, err
	}
	m.scheduler.Terminated(time.Now())
	return lookAgain, nil
}

func (r *Roller) leaving(ctx context.Context, masters []Machine) error {
	if r.Leaving == nil || len(masters) == 0 {
		return nil
	}
	return r.Leaving(ctx, masters, time.Duration(len(masters)-1)*r.Pace.MasterInterval)
}

// masterProblems asks the cache, then the balancers, then the API servers, and stops once the answer is no.
func (r *Roller) masterProblems(ctx context.Context, draining *schedule.Drain) (schedule.Problems, error) {
	p := r.picture()
	problems := p.MasterProblems(draining)
	for _, master := range p.WorthAsking(problems) {
		for _, balancer := range p.BalancersOf(master) {
			targets, err := r.targetsOf(ctx, balancer)
			if err != nil {
				return nil, err
			}
			if targets[master.ID] != cloud.Healthy {
				problems[master.ID] = "it is not healthy in its load balancer"
			}
		}
	}
	if seemingWell := p.WorthAsking(problems); len(seemingWell) > 0 {
		maps.Copy(problems, r.Rotation.Unready(ctx, Instances(seemingWell)))
	}
	return problems, nil
}
