package roll

import (
	"context"
	"time"

	"rotator/internal/permit"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
)

const (
	lookEvery      = time.Second
	restPerMachine = 100 * time.Microsecond
)

var lookAgain = schedule.LookAgain

func (r *Roller) loop() wait.Loop {
	return wait.Loop{Every: lookEvery, Patience: r.Pace.Patience, Changed: r.Kube.Changed, Report: r.Progress.Waiting, Rest: r.Rest}
}

// until runs look on a recent view of the roster until it has nothing to wait for.
func (r *Roller) until(ctx context.Context, look func(context.Context) (wait.State, error)) error {
	defer r.outstanding.running.Wait()
	if time.Since(r.GuardedAt) >= guardServes { // a roll that finds nothing to do has no other
		r.GuardedAt = time.Time{}
	}
	return r.loop().Until(ctx, func(ctx context.Context) (wait.State, error) {
		before := r.replaced
		state, err := r.lookOnce(ctx, look)
		// A termination frees a slot of the surge, which need not wait for the next look where looks are cheap.
		if err == nil && r.replaced > before && len(r.detached) > 0 && r.betweenLooks() == wait.Settle {
			state, err = r.lookOnce(ctx, look)
			state.Advanced = true
		}
		if booting := len(r.detached) > 0 || r.replaced > 0; booting && err == nil && r.Meanwhile != nil {
			r.Meanwhile()
			r.Meanwhile = nil
		}
		return state, err
	})
}

func (r *Roller) lookOnce(ctx context.Context, look func(context.Context) (wait.State, error)) (wait.State, error) {
	if err := r.guardUnlessWithin(ctx, guardEvery); err != nil {
		return wait.State{}, err
	}
	if err := r.survey(ctx); err != nil {
		return wait.State{}, err
	}
	r.advanced, r.busy = false, false
	r.judge = r.Rotation.Judge()
	r.standing = r.judge.Machines(Judged(r.roster))
	state, err := look(ctx)
	state.Advanced = state.Advanced || r.advanced
	state.Within, state.After = r.nextTargetRead(), r.betweenLooks()
	if r.busy {
		state.Within = wait.Settle
	}
	return state, err
}

// betweenLooks grows with the cluster, as the cost of a look does. So looking takes the same share of a core at any size.
func (r *Roller) betweenLooks() time.Duration {
	return max(wait.Settle, time.Duration(len(r.roster.Machines))*restPerMachine)
}

// picture is the present look's, with the time and the roll's own writes up to date.
func (r *Roller) picture() *schedule.Picture {
	p := &schedule.Picture{
		Roster: r.roster, Cluster: r.Kube, Judge: r.judge, Standing: r.standing, Now: time.Now(),
		Pace: r.Pace, Leave: r.Leave, Mending: r.Mending,
	}
	if r.Pace.MasterInterval > 0 {
		p.LastMasterEnded = r.Rotation.LastEnded(true)
	}
	if r.Pace.NodeInterval > 0 {
		p.LastNodeEnded = r.Rotation.LastEnded(false)
	}
	return p
}

func (r *Roller) timings() *Timings {
	if r.Timings == nil {
		r.Timings = &Timings{}
	}
	return r.Timings
}

func (r *Roller) ask(kind permit.Kind) schedule.Permit {
	disruption := r.timings().Of(kind)
	return schedule.Permit{Disruption: disruption, Answer: r.Permit.Ask(disruption)}
}

// end turns a scheduler's outcome into the result of a look.
func (r *Roller) end(ctx context.Context, outcome schedule.Outcome) (wait.State, error) {
	if outcome.StandBy == nil {
		return outcome.State, outcome.Err
	}
	// Standing by may last for days, so the cloud is left in peace until the guard is due again.
	state := lookAgain
	for began := time.Now(); time.Since(began) < guardEvery; {
		answer := r.Permit.Ask(*outcome.StandBy)
		if answer.Go() || answer.Stop != nil {
			r.advanced, r.busy = true, true
			r.forgetCloud()
			return lookAgain, answer.Stop
		}
		state, _ = answer.State()
		r.loop().Tell(state)
		if err := wait.Sleep(ctx, lookEvery); err != nil {
			return state, err
		}
	}
	return state, nil
}

func (r *Roller) count(noun string, tally schedule.Tally) {
	if tally.Total > 0 {
		r.Progress.Count(noun, tally.Done, tally.Total)
	}
}
