package schedule

import (
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

const (
	beingReplaced = "it is being replaced"
	masterHint    = "read that master's console output and `journalctl -u kops-configuration`, or terminate it if the others are healthy"
)

// Problems says what is wrong with masters, by instance, or by group where one is missing.
type Problems map[string]string

// MasterProblems returns those that the picture shows. The drain may be nil.
func (p *Picture) MasterProblems(draining *Drain) Problems {
	problems := p.MissingMasters()
	for _, master := range p.RunningMasters() {
		if draining != nil && draining.Machine.ID == master.ID {
			problems[master.ID] = beingReplaced
		} else if problem := p.nodeProblem(master); problem != "" {
			problems[master.ID] = problem
		}
	}
	return problems
}

// MissingMasters returns the groups that are short of a master.
func (p *Picture) MissingMasters() Problems {
	problems, running := Problems{}, map[string]int{}
	for _, master := range p.RunningMasters() {
		running[master.Group]++
	}
	for _, group := range p.Groups {
		if group.Role.IsMaster() && running[group.Name] < group.Desired {
			problems[group.InstanceGroup] = "its group has yet to launch a master"
		}
	}
	return problems
}

// nodeProblem is what Kubernetes holds against a master, or "".
func (p *Picture) nodeProblem(master Machine) string {
	node, joined := p.Cluster.NodeOf(master.ID)
	switch {
	case !joined:
		return "it has not joined the cluster"
	case !node.Ready:
		return "its Node is not ready"
	case node.Mark == kube.Retiring:
		return beingReplaced
	}
	for _, pod := range p.Cluster.PodsOn(node.Name) {
		if pod.Workload.Kind == kube.Static && pod.Namespace == "kube-system" && !pod.Ready && !pod.Finished {
			return fmt.Sprintf("%s is not ready", pod)
		}
	}
	return ""
}

// WorthAsking lists the masters with no problem so far, whose load balancers and API servers are to be asked next.
// A roll goes on only if no master is unwell but the next to go, so beyond that the list is empty and the calls are saved.
func (p *Picture) WorthAsking(problems Problems) []Machine {
	var well []Machine
	tolerated := 0
	for _, master := range p.RunningMasters() {
		if problems[master.ID] == "" {
			well = append(well, master)
		} else if p.isOutgoing(&master) || p.neverJoins(&master) {
			tolerated = 1
		}
	}
	if len(problems) > tolerated {
		return nil
	}
	return well
}

// Settling waits for these problems, and for old masters to be gone: one that is shutting down may still lead or sign.
func (p *Picture) Settling(problems Problems) wait.State {
	for _, master := range p.Where(func(machine *Machine) bool { return machine.Role.IsMaster() && machine.State == cloud.Terminating }) {
		problems[master.ID] = "it is still shutting down"
	}
	return problems.State()
}

// State is the wait for these problems to pass.
func (problems Problems) State() wait.State {
	names := slices.Sorted(maps.Keys(problems))
	return wait.State{
		For:  words.Some(words.Map(names, func(name string) string { return fmt.Sprintf("master %s (%s)", name, problems[name]) })),
		Hint: masterHint,
	}
}
