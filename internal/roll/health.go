package roll

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

const masterHint = "read that master's console output and `journalctl -u kops-configuration`, or terminate it if the others are healthy"

// MasterProblems says what is wrong with the masters of a fleet, by instance or group.
func (r *Roller) MasterProblems(ctx context.Context, fleet Fleet) (map[string]string, error) {
	r.see(fleet, 0)
	return r.masterProblems(ctx, nil)
}

// masterProblems asks the cache, then the balancers, then the API servers, and stops once the answer is no.
func (r *Roller) masterProblems(ctx context.Context, draining *drain) (map[string]string, error) {
	problems := r.missingMasters()
	for _, machine := range r.runningMasters() {
		if draining != nil && draining.machine.ID == machine.ID {
			problems[machine.ID] = "it is being replaced"
		} else if problem := r.nodeProblem(machine); problem != "" {
			problems[machine.ID] = problem
		}
	}
	for _, machine := range r.leftToAsk(problems) {
		for _, balancer := range r.balancersOf(machine) {
			targets, err := r.targetsOf(ctx, balancer)
			if err != nil {
				return nil, err
			}
			if targets[machine.ID] != cloud.Healthy {
				problems[machine.ID] = "it is not healthy in its load balancer"
			}
		}
	}
	if seemingWell := r.leftToAsk(problems); len(seemingWell) > 0 {
		maps.Copy(problems, r.Rotation.Unready(ctx, Instances(seemingWell)))
	}
	return problems, nil
}

// leftToAsk lists the masters with no problem so far. It is empty when no answer of
// theirs could let the roll go on, which tolerates one unwell master: the next to go.
func (r *Roller) leftToAsk(problems map[string]string) []Machine {
	var well []Machine
	tolerated := 0
	for _, machine := range r.runningMasters() {
		if problems[machine.ID] == "" {
			well = append(well, machine)
		} else if r.mustGo(machine) || r.neverJoins(machine) {
			tolerated = 1
		}
	}
	if len(problems) > tolerated {
		return nil
	}
	return well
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

// nodeProblem is what Kubernetes holds against a master, or "".
func (r *Roller) nodeProblem(machine Machine) string {
	node, joined := r.Kube.NodeOf(machine.ID)
	switch {
	case !joined:
		return "it has not joined the cluster"
	case !node.Ready:
		return "its Node is not ready"
	case node.Mark == kube.Retiring:
		return "it is being replaced"
	}
	for _, pod := range r.Kube.PodsOn(node.Name) {
		if pod.Workload.Kind == kube.Static && pod.Namespace == "kube-system" && !pod.Ready && !pod.Finished {
			return fmt.Sprintf("%s is not ready", pod)
		}
	}
	return ""
}

func (r *Roller) runningMasters() []Machine {
	return r.machines(func(machine Machine) bool { return machine.Role.IsMaster() && machine.State == cloud.Running })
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
