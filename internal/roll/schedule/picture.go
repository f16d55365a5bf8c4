package schedule

import (
	"fmt"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/wait"
)

// brokenAfter tells a dead node from one that flapped while the masters changed.
const brokenAfter = 2 * time.Minute

// longInterval is one that could be taken for a run that is stuck, and is therefore reported as a wait on purpose.
const longInterval = 10 * time.Minute

// Cluster is Kubernetes as it is held in memory. A kube.Index is one.
type Cluster interface {
	NodeOf(instanceID string) (kube.Node, bool)
	Pods() []kube.Pod
	PodsOn(node string) []kube.Pod
	PodsOf(workload kube.Workload) []kube.Pod
	Attached(node kube.Node) int
}

// Picture is all that a decision may depend on.
type Picture struct {
	Roster
	Cluster  Cluster
	Judge    harm.Judge
	Standing harm.Machines // the judge's verdict on the roster
	Now      time.Time

	Pace  Pace
	Leave Leave
	// Mending is for a rollback, whose new machines may be the cure for what fails.
	Mending bool
	// The pace's intervals count from these terminations.
	LastMasterEnded, LastNodeEnded time.Time
}

// Joined reports whether a machine has a Node.
func (p *Picture) Joined(machine *Machine) bool {
	_, joined := p.Cluster.NodeOf(machine.ID)
	return joined
}

// IsLeft reports whether a machine belongs to a group that must be left alone.
func (p *Picture) IsLeft(machine *Machine) bool {
	if !p.Leave.Any() {
		return false
	}
	if machine.Group != "" {
		return p.Leave.Covers(machine.InstanceGroup)
	}
	node, _ := p.Cluster.NodeOf(machine.ID)
	return p.Leave.Covers(machine.InstanceGroup, node.NodePool)
}

// isOutgoing is true of a stale machine, and of one that an earlier run took half out of service.
func (p *Picture) isOutgoing(machine *Machine) bool {
	if !machine.Alive() {
		return false
	}
	if machine.Stale != "" || machine.Detached {
		return true
	}
	node, _ := p.Cluster.NodeOf(machine.ID)
	return node.Mark == kube.Retiring
}

// isDue reports whether this roll has to replace a machine.
func (p *Picture) isDue(machine *Machine) bool { return p.isOutgoing(machine) && !p.IsLeft(machine) }

// Left lists the machines that would be replaced if their groups were not left alone.
func (p *Picture) Left() []Machine {
	return p.Where(func(machine *Machine) bool { return p.IsLeft(machine) && p.isOutgoing(machine) })
}

// DueMasters lists the masters to replace.
func (p *Picture) DueMasters() []Machine {
	return p.Where(func(machine *Machine) bool { return machine.Role.IsMaster() && p.isDue(machine) })
}

// DueNodes lists the nodes to replace, those of groups and of Karpenter alike.
func (p *Picture) DueNodes() []Machine {
	return p.Where(func(machine *Machine) bool { return !machine.Role.IsMaster() && p.isDue(machine) })
}

// masterInterval and nodeInterval are the waits that the operator's intervals still demand, if any.
func (p *Picture) masterInterval() (wait.State, bool) {
	return p.interval(p.Pace.MasterInterval, p.LastMasterEnded)
}

func (p *Picture) nodeInterval() (wait.State, bool) {
	return p.interval(p.Pace.NodeInterval, p.LastNodeEnded)
}

func (p *Picture) interval(length time.Duration, began time.Time) (wait.State, bool) {
	if length == 0 || p.Now.Sub(began) >= length {
		return wait.State{}, false
	}
	state := wait.State{For: fmt.Sprintf("the interval of %v to pass", length), Advanced: true}
	if length >= longInterval {
		state.Until = began.Add(length)
	}
	return state, true
}
