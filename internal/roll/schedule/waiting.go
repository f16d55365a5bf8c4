package schedule

import (
	"fmt"
	"slices"

	"rotator/internal/fault"
	"rotator/internal/harm"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// Outcome says what keeps a node roll from ending, and what to do if that lasts.
func (r *Round) Outcome() Outcome {
	var reasons, byHand []string
	state := wait.State{Hint: "read the instance's console output, or terminate it so that its group tries again"}
	for _, d := range r.drains {
		reasons, state.Hint = append(reasons, d.waitingFor), d.hint
	}
	ready, due := 0, r.warm
	for _, g := range r.pools {
		ready += g.ready
		if g.ByHand() {
			byHand = append(byHand, words.Map(g.due, func(c candidate) string { return c.ID })...)
		} else if !g.left {
			due += len(g.due)
			reasons = append(reasons, r.awaitedIn(g, &state.Hint)...)
		}
	}
	if due > 0 && r.mustStandBy() {
		r.held = nil // it may be hours until the roll goes on
		return r.permits.Replace.standBy()
	}
	state.For, state.Advanced, r.mostReady = words.Some(reasons), ready > r.mostReady, max(r.mostReady, ready)
	if windingDown(r.drains, r.permits.Drain) {
		state.Advanced = true
		return waitFor(state)
	}
	if onlyDrainsLeft := len(reasons) == len(r.drains); onlyDrainsLeft {
		if err := outwaitedJobs(r.Picture, r.drains); err != nil {
			return Outcome{State: state, Err: err}
		}
	}
	if interval, waits := r.nodeInterval(); waits && due > 0 {
		return waitFor(interval)
	}
	switch {
	case state.For == "" && due > 0:
		state.For = fmt.Sprintf("room to replace %s within the budget, the groups' own limits and their load balancers", words.Count(due, "node"))
		state.Hint = "check that new nodes pass their load balancers' health checks; if they do, raise --max-surge or --max-unavailable"
	case state.For == "" && len(byHand) > 0:
		return Outcome{Err: fault.Paused.Errorf("%s must be replaced, and their groups set drainAndTerminate to false", words.Some(byHand)).
			WithHint("replace them yourself, then run the same command again")}
	}
	return waitFor(state)
}

// mustStandBy reports whether no new replacement may begin, and none that has begun can be finished.
func (r *Round) mustStandBy() bool {
	replacementOnItsWay := slices.ContainsFunc(r.pools, func(g *pool) bool {
		return g.detached > 0 && len(g.due) > 0 && !g.starved && !g.ByHand()
	})
	return !r.permits.Replace.Go() && len(r.drains) == 0 && (!r.permits.Drain.Go() || !replacementOnItsWay)
}

// awaitedIn says which new nodes a group waits for, if any, and may give a better hint.
func (r *Round) awaitedIn(g *pool, hint *string) []string {
	switch {
	case g.starved:
		*hint = "free some capacity, or pass --max-unavailable 1 to replace nodes in place"
		return []string{fmt.Sprintf("EC2 to launch a node for %s (%s)", g.InstanceGroup, r.launches[g.Name].failure)}
	case len(g.due) == 0 && g.shortfall(0) == 0: // what an autoscaler adds is not waited for
	case len(g.absent) > 0:
		reason := words.Some(g.absent) + " to join and be ready"
		if problem, known := r.Standing.Problems[g.absent[0]]; known {
			reason += fmt.Sprintf(" (%s %s)", problem.ID, problem.Reason)
		}
		if _, joined := r.Cluster.NodeOf(g.absent[0]); joined && len(r.drains) == 0 {
			*hint = "find why that does not work on a new node, or pass " + harm.Override
		}
		return []string{reason}
	case g.attached < g.Desired:
		return []string{g.InstanceGroup + " to launch a node"}
	}
	return nil
}
