package preview

import (
	"fmt"
	"slices"

	"rotator/internal/handout"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Workloads is what the dry run saw in the cluster. All is zero while the API does not answer.
type Workloads struct {
	// Restarted counts, by phase, the pods that go although their machines stay.
	Restarted map[phases.Name]int
	// MountedTokens counts the token Secrets that are reissued under running pods.
	MountedTokens int
}

// Outside lists who outside the cluster breaks when.
func Outside(course *intent.Course) []report.Breakage {
	return handout.RotationOf(course.State()).Breakages(course.Reach().Any(phases.InTokenFile))
}

// Impacts says of each selected phase what it costs, taken as a whole.
func Impacts(course *intent.Course, roster roll.Roster, seen Workloads) (impacts []report.Impact) {
	outside := Outside(course)
	for _, phase := range course.Selected() {
		if len(phase.Steps) == 0 {
			continue
		}
		impact := report.Impact{
			Phase: string(phase.Name), Seconds: estimate(course, roster, phases.Plan{phase}).Seconds,
			Restarts: restarts(course, roster, phase, seen), Breaks: interruptions(course, roster, phase, seen), Undo: undo(course, phase),
		}
		for _, breakage := range outside {
			if breakage.Phase == impact.Phase {
				impact.Breaks = append(impact.Breaks, breakage.Holder)
			}
		}
		impacts = append(impacts, impact)
	}
	return impacts
}

func restarts(course *intent.Course, roster roll.Roster, phase phases.Phase, seen Workloads) (restarts []string) {
	masters, nodes := count(roster)
	add := func(format string, args ...any) { restarts = append(restarts, fmt.Sprintf(format, args...)) }
	for _, step := range phase.Steps {
		switch {
		case step.Action == phases.ReplaceMasters:
			add("%s, one at a time", words.Count(masters, "master"))
		case step.Action == phases.TerminateMasters:
			add("%s, at once", words.Count(masters, "master"))
		case rollsNodes(course, step) && nodes > 0:
			add("%s, with all their pods", words.Count(nodes, "node"))
		case step.Action == phases.ReplaceBastions:
			add("the bastions")
		case step.Action == phases.ReissueTokens && seen.MountedTokens > 0:
			add("the pods that use %s", words.Count(seen.MountedTokens, "token Secret"))
		case step.Action != phases.RestartPods && step.Action != phases.DeletePods:
		case seen.Restarted[phase.Name] > 0:
			add("%s, for an outgoing credential", words.Count(seen.Restarted[phase.Name], "pod"))
		default:
			add("any pod that still holds an outgoing credential")
		}
	}
	return restarts
}

func interruptions(course *intent.Course, roster roll.Roster, phase phases.Phase, seen Workloads) (breaks []string) {
	if phase.Does(phases.TerminateMasters) {
		breaks = append(breaks, "the API, until new masters have booted")
	} else if phase.Does(phases.ReplaceMasters) && losesQuorum(roster.Groups) {
		breaks = append(breaks, "the API, while each master is replaced")
	}
	if phase.Does(phases.TerminateMasters) && course.Reach().Any(phases.PodCA|phases.PodTokens) {
		breaks = append(breaks, "whatever in the cluster calls the API with an old credential, until it is replaced")
	} else if phase.Does(phases.ReissueTokens) && seen.MountedTokens > 0 {
		breaks = append(breaks, "the pods that use a token Secret, until they restart")
	}
	_, nodes := count(roster)
	if phase.Does(phases.TerminateNodes, phases.DeletePods) {
		breaks = append(breaks, "workloads, since no disruption budget is kept")
	} else if nodes > 0 && slices.ContainsFunc(phase.Steps, func(step phases.Step) bool { return rollsNodes(course, step) }) || phase.Does(phases.RestartPods) {
		breaks = append(breaks, "a workload with one replica, while it restarts")
	}
	return breaks
}

// undoing is what a rollback does once a graceful phase has begun.
var undoing = map[phases.Name]string{
	phases.Stage:    "drops the new credentials, and replaces the machines that got them",
	phases.Promote:  "signs with the old keys again, and then drops the new",
	phases.Reissue:  "runs the phases backwards, and revives whatever tokens were revoked",
	phases.Distrust: "runs the phases backwards, revives every old credential, and ends the new ones",
}

func undo(course *intent.Course, phase phases.Phase) string {
	switch {
	case phase.Name == phases.Verify:
		return "not needed: it only proves"
	case course.State().Emergency():
		return "none; if the new keys do not work, --escalate starts over with fresh ones"
	case course.Direction().Back:
		return "none; finish the rollback, and rotate again under a new --id"
	}
	return "`rotator rollback` " + undoing[phase.Name]
}
