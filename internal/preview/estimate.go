// Package preview says what a course will do: its phases, the machines that go, the outages and the time. It does no I/O.
package preview

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"rotator/internal/intent"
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

// Update is how long an update of the cluster should take.
func Update(seen Seen) time.Duration { return cmp.Or(seen.Update, assumedUpdate) }

// BootTime is how long a machine is assumed to take to join.
func BootTime(course *intent.Course) time.Duration { return cmp.Or(course.BootTime, assumedBoot) }

// rolls counts how often the selected phases replace each master and each node.
func rolls(course *intent.Course) (masters, nodes int) {
	for _, phase := range course.Selected() {
		for _, step := range phase.Steps {
			switch {
			case step.Action == phases.ReplaceMasters || step.Action == phases.TerminateMasters:
				masters++
			case rollsNodes(course, step):
				nodes++
			}
		}
	}
	return masters, nodes
}

// rollsNodes leaves out the rolls that normally find no stale node: the first under a bridge, and the last after narrowing.
func rollsNodes(course *intent.Course, step phases.Step) bool {
	replaces := step.Action == phases.ReplaceNodes || step.Action == phases.TerminateNodes
	return replaces && !course.Direction().SparesNodes(step.Trust) && (step.Trust != phases.Final || course.State().NodeRolls == 3)
}

func count(roster roll.Roster) (masters, nodes int) {
	for _, group := range roster.Groups {
		if group.Role == kops.Node {
			nodes += group.Desired
		} else {
			masters += group.Desired
		}
	}
	for _, machine := range roster.Machines {
		if machine.Group == "" && machine.Alive() { // Karpenter's
			nodes++
		}
	}
	return masters, nodes
}

// Estimate is the time for what is left of the selected phases, at the pace that the rotation has seen so far.
// A later phase counts as a whole, so for a rollback it is an upper bound.
func Estimate(course *intent.Course, roster roll.Roster) report.Estimate {
	return estimate(course, roster, course.Selected())
}

func estimate(course *intent.Course, roster roll.Roster, plan phases.Plan) report.Estimate {
	allMasters, allNodes := count(roster)
	pace, took := course.Pace(), course.State().Audit.Took
	// A master's boot is the best guess for a node's.
	boot, drain := cmp.Or(took.NodeBoot, took.MasterBoot, BootTime(course)), cmp.Or(took.NodeDrain, took.MasterDrain, assumedDrain)
	masterBoot := cmp.Or(took.MasterBoot, boot)
	update, masterCycle := cmp.Or(took.Update, assumedUpdate), masterBoot+cmp.Or(took.MasterDrain, drain)
	times := func(count int, each time.Duration) time.Duration { return time.Duration(max(count, 0)) * each }
	batches := func(count, size int) int { return (count + size - 1) / size }
	surge, unavailable := roll.Surge(pace.MaxSurge, allNodes), roll.Unavailable(pace.MaxUnavailable, allNodes)

	var total, extra time.Duration
	for _, phase := range plan {
		for i, step := range phase.Steps {
			masters, nodes, written := allMasters, allNodes, false
			if left := course.Left; left.Phase == phase.Name && i <= left.LastStep {
				masters, nodes, written = left.Masters, left.Nodes, true
				if step.Trust != course.State().Trust {
					continue
				}
				if left.Surging && rollsNodes(course, step) {
					total += max(0, boot-left.Booted)
				}
			}
			switch {
			case step.Action == phases.WriteKeys && !written:
				total += update
			case step.Action == phases.ReplaceMasters:
				total += times(masters, max(masterCycle, pace.MasterInterval))
			case step.Action == phases.TerminateMasters && masters > 0:
				total += times(masters-1, pace.MasterInterval) + masterBoot
			case !rollsNodes(course, step) || nodes == 0:
			case step.Action == phases.TerminateNodes:
				total += times(batches(nodes, max(1, unavailable))-1, pace.NodeInterval) + boot
			default:
				byBudget := boot + times(batches(nodes-1, max(1, surge+unavailable)), boot+drain) // the canary, then the rest
				if nodes < allNodes {
					byBudget = times(batches(nodes, max(1, surge+unavailable)), boot+drain)
				}
				byInterval := times(nodes-1, pace.NodeInterval) + boot + drain
				lasts := max(byBudget, byInterval)
				total, extra = total+lasts, extra+times(min(surge, nodes), lasts)
			}
		}
	}
	basis := fmt.Sprintf("with a --boot-time of %s, %s to drain and %s to update", text.Span(boot), text.Span(drain), text.Span(update))
	if took.MasterBoot+took.NodeBoot > 0 {
		basis = fmt.Sprintf("with the boots seen so far: %s for a master and %s for a node", text.Span(masterBoot.Round(time.Second)), text.Span(boot.Round(time.Second)))
	}
	return report.Estimate{Seconds: int(total.Seconds()), ExtraInstanceHours: math.Round(extra.Hours()*10) / 10, Basis: basis}
}

// Seen is how long a run has seen things take. Zero means that it has not seen one.
type Seen struct{ Update, Master time.Duration }

// Promotion is how long that phase will take, by the run's own roll of the masters if it has made one.
func Promotion(course *intent.Course, roster roll.Roster, seen Seen) time.Duration {
	masters, _ := count(roster)
	if seen.Master == 0 {
		return assumedUpdate + time.Duration(masters)*max(BootTime(course)+assumedDrain, course.Pace().MasterInterval)
	}
	return seen.Update + time.Duration(masters)*seen.Master
}
