package roll

import (
	"fmt"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// waitingFor says what keeps a node roll from ending, and what to do if that lasts.
func (n *nodeRoll) waitingFor(pools []*pool) (wait.State, error) {
	var reasons, byHand []string
	state := wait.State{Hint: "read the instance's console output, or terminate it so that its group tries again"}
	for _, d := range n.drains {
		reasons, state.Hint = append(reasons, d.waitingFor), d.hint
	}
	ready, left := 0, 0
	for _, p := range pools {
		ready += p.ready
		switch {
		case p.ByHand():
			byHand = append(byHand, words.Map(p.due, func(c candidate) string { return c.ID })...)
			continue
		case p.starved:
			reasons = append(reasons, fmt.Sprintf("EC2 to launch a node for %s (%s)", p.InstanceGroup, n.launches[p.Name].failure))
			state.Hint = "free some capacity, or pass --max-unavailable 1 to replace nodes in place"
		case len(p.due) == 0 && p.shortfall(0) == 0: // what an autoscaler adds is not waited for
		case len(p.absent) > 0:
			reasons = append(reasons, words.Some(p.absent)+" to join and be ready")
			if problem, known := n.standing.Problems[p.absent[0]]; known {
				reasons[len(reasons)-1] += fmt.Sprintf(" (%s %s)", problem.ID, problem.Reason)
			}
			if _, joined := n.Kube.NodeOf(p.absent[0]); joined && len(n.drains) == 0 {
				state.Hint = "find why that does not work on a new node, or pass " + harm.Override
			}
		case p.attached < p.Desired:
			reasons = append(reasons, p.InstanceGroup+" to launch a node")
		}
		left += len(p.due)
	}
	state.Advanced, n.mostReady = ready > n.mostReady, max(n.mostReady, ready)
	state.For = words.Some(reasons)
	if onlyDrainsLeft := len(reasons) == len(n.drains); onlyDrainsLeft {
		if err := n.outwaitedJobs(n.drains); err != nil {
			return state, err
		}
	}
	if paused, pausing := n.nodePause(); pausing && left > 0 {
		return paused, nil
	}
	switch {
	case state.For == "" && left > 0:
		state.For = fmt.Sprintf("room to replace %s within the budget, the groups' own limits and their load balancers", words.Count(left, "node"))
		state.Hint = "check that new nodes pass their load balancers' health checks; if they do, raise --max-surge or --max-unavailable"
	case state.For == "" && len(byHand) > 0:
		return state, fault.Paused.Errorf("%s must be replaced, and their groups set drainAndTerminate to false", words.Some(byHand)).
			WithHint("replace them yourself, then run the same command again")
	}
	return state, nil
}
