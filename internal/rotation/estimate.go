package rotation

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/text"
	"rotator/pkg/phases"
)

const (
	assumedBoot   = 3 * time.Minute
	assumedDrain  = 45 * time.Second
	assumedUpdate = 30 * time.Second
)

func (r *Run) assumedBoot() time.Duration { return cmp.Or(r.options.BootTime, assumedBoot) }

// rolls counts how often the phases replace each master and each node.
func (r *Run) rolls(plan phases.Plan) (masters, nodes int) {
	for _, phase := range plan {
		for _, step := range phase.Steps {
			switch {
			case step.Action == phases.ReplaceMasters || step.Action == phases.TerminateMasters:
				masters++
			case r.rollsNodes(step):
				nodes++
			}
		}
	}
	return masters, nodes
}

// rollsNodes leaves out the last roll of two-roll plans, which normally finds no stale node.
func (r *Run) rollsNodes(step phases.Step) bool {
	replaces := step.Action == phases.ReplaceNodes || step.Action == phases.TerminateNodes
	return replaces && (step.Trust != phases.Final || r.state.NodeRolls == 3)
}

// estimate takes each selected phase as a whole, so it is an upper bound for a resume or a rollback.
func (r *Run) estimate(fleet roll.Fleet) report.Estimate {
	var masters, nodes int
	for _, group := range fleet.Groups {
		if group.Role == kops.Node {
			nodes += group.Desired
		} else {
			masters += group.Desired
		}
	}
	for _, machine := range fleet.Machines {
		if machine.Group == "" && machine.Alive() { // Karpenter's
			nodes++
		}
	}
	pace, boot := r.pace(), r.assumedBoot()
	times := func(count int, each time.Duration) time.Duration { return time.Duration(max(count, 0)) * each }
	batches := func(count, size int) int { return (count + size - 1) / size }
	surge, unavailable := roll.Surge(pace.MaxSurge, nodes), roll.Unavailable(pace.MaxUnavailable, nodes)
	cycle := boot + assumedDrain

	var total, extra time.Duration
	for _, phase := range r.selected() {
		for _, step := range phase.Steps {
			switch {
			case step.Action == phases.WriteKeys:
				total += assumedUpdate
			case step.Action == phases.ReplaceMasters:
				total += times(masters, max(cycle, pace.MasterInterval))
			case step.Action == phases.TerminateMasters:
				total += times(masters-1, pace.MasterInterval) + boot
			case !r.rollsNodes(step) || nodes == 0:
			case step.Action == phases.TerminateNodes:
				total += times(batches(nodes, max(1, unavailable))-1, pace.NodeInterval) + boot
			default:
				byBudget := boot + times(batches(nodes-1, max(1, surge+unavailable)), cycle) // the canary, then the rest
				byInterval := times(nodes-1, pace.NodeInterval) + cycle
				took := max(byBudget, byInterval)
				total, extra = total+took, extra+times(min(surge, nodes), took)
			}
		}
	}
	return report.Estimate{
		Seconds:            int(total.Seconds()),
		ExtraInstanceHours: math.Round(extra.Hours()*10) / 10,
		Basis:              fmt.Sprintf("with a --boot-time of %s, %s to drain and %s to update", text.Span(boot), text.Span(assumedDrain), text.Span(assumedUpdate)),
	}
}
