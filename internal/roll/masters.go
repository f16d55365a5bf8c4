package roll

import (
	"cmp"
	"context"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/wait"
)

// Masters replaces stale masters one by one, each only while all others are
// healthy, and returns when all are. It waits on nothing but masters.
func (r *Roller) Masters(ctx context.Context) error {
	// A head start: the nodes matter only for reaping. If it fails, the first look surveys everything.
	if masters, err := r.Rotation.SurveyMasters(ctx); err == nil {
		r.see(masters, 0)
	}
	var current *drain
	total := 0
	err := r.until(ctx, func(ctx context.Context) (wait.State, error) {
		if reaped, err := r.reap(ctx); reaped || err != nil {
			return lookAgain, err
		}
		due := r.machines(func(machine Machine) bool { return machine.Role.IsMaster() && r.mustGo(machine) })
		if current != nil && !slices.Contains(idsOf(due), current.machine.ID) {
			current = nil
		}
		problems, err := r.masterProblems(ctx, current)
		if err != nil {
			return wait.State{}, err
		}
		r.addUnworking(problems)
		total = max(total, len(due))
		// A master counts as done once its replacement is healthy.
		if total > 0 && (len(problems) == 0 || len(due) == total) {
			r.Progress.Count("masters", total-len(due), total)
		}
		if len(due) == 0 {
			return r.settling(problems), nil
		}

		victim := nextMaster(due, problems)
		delete(problems, victim.ID)
		if len(problems) > 0 {
			return unhealthy(problems), nil
		}
		// New masters may be why nodes fail, and the old ones all that still lets some work.
		if someReplaced := len(due) < len(r.runningMasters()); someReplaced && !r.Mending {
			if state, holds, err := r.commonCause(); holds {
				return state, err
			}
		}
		if state, pausing := r.masterPause(); pausing {
			return state, nil
		}
		if current == nil {
			current = newDrain(victim)
		}
		return r.retireMaster(ctx, current)
	})
	if current != nil {
		r.giveBack(ctx, err, []*drain{current})
	}
	return err
}

// addUnworking holds against a master that stays what the judge of harm does.
func (r *Roller) addUnworking(problems map[string]string) {
	for _, machine := range r.runningMasters() {
		if problem, fails := r.standing.Problems[machine.ID]; fails && problems[machine.ID] == "" && !r.mustGo(machine) && !r.Mending {
			problems[machine.ID] = "it " + problem.Reason
		}
	}
}

func (r *Roller) retireMaster(ctx context.Context, d *drain) (wait.State, error) {
	// The only master has to stay reachable for its own drain.
	leaveBalancers := len(r.runningMasters()) > 1
	if err := r.advance(ctx, []*drain{d}, leaveBalancers); err != nil || !d.empty {
		return wait.State{For: d.waitingFor, Hint: d.hint}, cmp.Or(err, r.outwaitedJobs([]*drain{d}))
	}
	if err := r.guard(ctx); err != nil {
		return wait.State{}, err
	}
	if joinedMeanwhile := r.joined(d.machine) && !d.cordoned; joinedMeanwhile {
		return lookAgain, nil
	}
	// The last look at the others comes after everything that takes time.
	if err := r.refreshMasters(ctx); err != nil {
		return wait.State{}, err
	}
	problems, err := r.masterProblems(ctx, d)
	delete(problems, d.machine.ID)
	if err != nil || len(problems) > 0 {
		return unhealthy(problems), err
	}
	return lookAgain, r.terminate(ctx, []Machine{d.machine})
}

// nextMaster prefers one that is out of service already, then the control plane.
func nextMaster(due []Machine, problems map[string]string) Machine {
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
