package roll

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

const masterHint = "read that master's console output and `journalctl -u kops-configuration`, or terminate it if the others are healthy"

// Masters replaces stale masters one by one, each only while all others are
// healthy, and returns when all are. It waits on nothing but masters.
func (r *Roller) Masters(ctx context.Context) error {
	var current *drain
	total := 0
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		if reaped, err := r.reap(ctx); reaped {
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
		if total = max(total, len(due)); total > 0 && (len(problems) == 0 || len(due) == total) {
			r.Progress.Count("masters", total-len(due), total)
		}
		if len(due) == 0 {
			return r.settling(problems), nil
		}

		victim := nextMaster(due, problems)
		if delete(problems, victim.ID); len(problems) > 0 {
			return unhealthy(problems), nil
		}
		if state, pausing := r.pause(true); pausing {
			return state, nil
		}
		if current == nil {
			current = newDrain(victim)
		}
		return r.retireMaster(ctx, current)
	})
}

func (r *Roller) retireMaster(ctx context.Context, d *drain) (wait.State, error) {
	// The only master has to stay reachable for its own drain.
	if len(r.runningMasters()) > 1 {
		if err := r.readBalancers(ctx, d); err != nil {
			return wait.State{}, err
		}
	}
	if err := r.advance(ctx, d); err != nil || d.waitingFor != "" {
		if len(d.registeredIn) > 0 && r.surveyTook < lookEvery/4 {
			clear(r.targets)
		}
		return wait.State{For: d.waitingFor, Hint: drainHint, Advanced: d.advanced}, err
	}
	if err := r.guard(ctx); err != nil {
		return wait.State{}, err
	}
	// The last look at the others comes after everything that takes time.
	r.resurvey()
	if err := r.survey(ctx); err != nil {
		return wait.State{}, err
	}
	problems, err := r.masterProblems(ctx, d)
	if delete(problems, d.machine.ID); err != nil || len(problems) > 0 {
		return unhealthy(problems), err
	}
	return lookAgain, r.terminate(ctx, []Machine{d.machine})
}

// ReapOnlyMaster is for when the API has long been away. It ends the only master if that can no
// longer boot and no balancer vouches for it. Among several, one might be needed for the quorum.
func (r *Roller) ReapOnlyMaster(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	members := r.machines(func(machine Machine) bool { return machine.Role == kops.ControlPlane && machine.Alive() })
	if len(members) != 1 || !members[0].Unbootable || slices.ContainsFunc(r.fleet.Groups, func(group Group) bool {
		return group.Role == kops.ControlPlane && (group.Name != members[0].Group || group.Desired > 1)
	}) {
		return nil
	}
	for _, balancer := range r.balancersOf(members[0]) {
		if targets, err := r.targetsOf(ctx, balancer); err != nil || targets[members[0].ID] == cloud.Healthy {
			return err
		}
	}
	members[0].Stale = "it can no longer boot"
	return r.guardAndTerminate(ctx, members)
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

// MasterProblems says what is wrong with the masters, by instance or group.
func (r *Roller) MasterProblems(ctx context.Context) (map[string]string, error) {
	if err := r.survey(ctx); err != nil {
		return nil, err
	}
	return r.masterProblems(ctx, nil)
}

func (r *Roller) masterProblems(ctx context.Context, draining *drain) (map[string]string, error) {
	problems := r.missingMasters()
	var seemingWell []cloud.Instance
	for _, machine := range r.runningMasters() {
		problem, err := r.outwardProblem(ctx, machine)
		if err != nil {
			return nil, err
		}
		if draining != nil && draining.machine.ID == machine.ID {
			problem = "it is being replaced"
		}
		if problem != "" {
			problems[machine.ID] = problem
		} else {
			seemingWell = append(seemingWell, machine.Instance)
		}
	}
	// While one that stays is known to be unwell, asking the others decides nothing.
	if len(problems) == 0 || len(problems) == 1 && slices.ContainsFunc(r.runningMasters(), func(machine Machine) bool {
		return problems[machine.ID] != "" && r.mustGo(machine)
	}) {
		maps.Copy(problems, r.Rotation.Unready(ctx, seemingWell))
	}
	return problems, nil
}

func (r *Roller) missingMasters() map[string]string {
	problems := map[string]string{}
	for _, group := range r.fleet.Groups {
		if !group.Role.IsMaster() {
			continue
		}
		running := r.machines(func(machine Machine) bool { return machine.Group == group.Name && machine.State == cloud.Running })
		if len(running) < group.Desired {
			problems[group.InstanceGroup] = "its group has yet to launch a master"
		}
	}
	return problems
}

// outwardProblem is what Kubernetes and the balancers hold against a master.
func (r *Roller) outwardProblem(ctx context.Context, machine Machine) (string, error) {
	node, joined := r.Kube.NodeOf(machine.ID)
	switch {
	case !joined:
		return "it has not joined the cluster", nil
	case !node.Ready:
		return "its Node is not ready", nil
	case node.Mark == kube.Retiring:
		return "it is being replaced", nil
	}
	for _, pod := range r.Kube.PodsOn(node.Name) {
		if pod.Workload.Kind == kube.Static && pod.Namespace == "kube-system" && !pod.Ready && !pod.Finished {
			return fmt.Sprintf("%s is not ready", pod), nil
		}
	}
	for _, balancer := range r.balancersOf(machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil || targets[machine.ID] != cloud.Healthy {
			return "it is not healthy in its load balancer", err
		}
	}
	return "", nil
}

func (r *Roller) runningMasters() []Machine {
	return r.machines(func(machine Machine) bool { return machine.Role.IsMaster() && machine.State == cloud.Running })
}

func (r *Roller) otherMastersReady(than Machine) bool {
	return len(r.missingMasters()) == 0 && !slices.ContainsFunc(r.runningMasters(), func(other Machine) bool {
		node, _ := r.Kube.NodeOf(other.ID)
		return other.ID != than.ID && !node.Ready
	})
}

// settling also waits for old masters to be gone: one that is shutting down may still lead or sign.
func (r *Roller) settling(problems map[string]string) wait.State {
	for _, machine := range r.fleet.Machines {
		if machine.Role.IsMaster() && machine.State == cloud.Terminating {
			problems[machine.ID] = "it is still shutting down"
		}
	}
	return unhealthy(problems)
}

func unhealthy(problems map[string]string) wait.State {
	names := slices.Sorted(maps.Keys(problems))
	return wait.State{
		For:  words.Some(words.Map(names, func(name string) string { return fmt.Sprintf("master %s (%s)", name, problems[name]) })),
		Hint: masterHint,
	}
}
