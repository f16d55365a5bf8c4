package schedule

import (
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// Emergency schedules terminations with no drain: the masters one by one, or the nodes in batches, an interval apart.
// It asks for no permit, since the outage lasts until all are replaced.
type Emergency struct {
	Tally
	// Critical lists the Nodes that go first, because they run DNS or a webhook that the rest need.
	Critical []string
}

// Begun reports whether a machine has gone.
func (e *Emergency) Begun() bool { return e.Done > 0 }

// NextMaster returns the master to terminate now, or else the look's outcome.
func (e *Emergency) NextMaster(p *Picture) ([]Machine, Outcome) {
	due := p.DueMasters()
	if e.count(len(due)); len(due) == 0 {
		return nil, Outcome{}
	}
	if interval, waits := p.masterInterval(); waits {
		return nil, waitFor(interval)
	}
	return []Machine{nextMaster(due, nil)}, waitFor(LookAgain)
}

// NextNodes returns the batch to terminate now, or else the look's outcome.
func (e *Emergency) NextNodes(p *Picture) ([]Machine, Outcome) {
	due := p.DueNodes()
	if warm := Warm(due); len(warm) > 0 {
		return warm, waitFor(LookAgain)
	}
	if e.count(len(due)); len(due) == 0 {
		return nil, waitFor(p.awaitJoining())
	}
	if interval, waits := p.nodeInterval(); waits {
		return nil, waitFor(interval)
	}
	isCritical := func(machine Machine) bool {
		node, joined := p.Cluster.NodeOf(machine.ID)
		return joined && slices.Contains(e.Critical, node.Name)
	}
	slices.SortStableFunc(due, func(a, b Machine) int { return falseFirst(!isCritical(a), !isCritical(b)) })
	wanted := 0
	for _, group := range p.Groups {
		if !group.Role.IsMaster() {
			wanted += group.Desired
		}
	}
	size := max(1, Unavailable(p.Pace.MaxUnavailable, max(e.Total, wanted)))
	return due[:min(size, len(due))], waitFor(LookAgain)
}

// Terminated notes that a batch is gone. Warm instances are not counted.
func (e *Emergency) Terminated(batch []Machine) { e.Done += len(batch) - len(Warm(batch)) }

// awaitJoining waits for terminated nodes to shut down, and for their replacements to join.
func (p *Picture) awaitJoining() wait.State {
	var reasons []string
	missing := 0
	for _, group := range p.Groups {
		if !group.Role.IsMaster() && !p.Leave.Covers(group.InstanceGroup) {
			missing += group.Desired
		}
	}
	for i := range p.Machines {
		switch machine := &p.Machines[i]; {
		case machine.Role.IsMaster() || p.IsLeft(machine):
		case machine.State == cloud.Terminating && p.Joined(machine):
			reasons = append(reasons, machine.ID+" to shut down")
		case machine.State == cloud.Running && machine.Group != "":
			if missing--; !p.Joined(machine) && !p.isOutgoing(machine) {
				reasons = append(reasons, machine.ID+" to join")
			}
		}
	}
	if missing > 0 {
		reasons = append(reasons, "the groups to launch "+words.Count(missing, "node"))
	}
	return wait.State{For: words.Some(reasons), Hint: "read the instance's console output and its group's activity"}
}

// ToCordonOff names the Nodes that are due and still take pods. In an emergency they may no longer reach the API.
func (p *Picture) ToCordonOff() (names []string) {
	for _, machine := range p.DueNodes() {
		if node, joined := p.Cluster.NodeOf(machine.ID); joined && node.Mark < kube.Retiring {
			names = append(names, node.Name)
		}
	}
	return names
}

// DeadNodes names the Nodes whose instance is gone. One that is only shutting down is not
// among them: a StatefulSet's pod must not start while its old self may still be running.
func (p *Picture) DeadNodes() (names []string) {
	for _, machine := range p.Where(func(machine *Machine) bool { return machine.State == cloud.Terminated }) {
		if node, exists := p.Cluster.NodeOf(machine.ID); exists {
			names = append(names, node.Name)
		}
	}
	return names
}
