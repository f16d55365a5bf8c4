package check

import (
	"maps"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// StaleMachines closes a gate on machines that have been judged stale.
func StaleMachines(machines []roll.Machine) []finding.Finding {
	var subjects []report.Subject
	for _, machine := range machines {
		if machine.Stale != "" {
			subjects = append(subjects, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: machine.Stale})
		}
	}
	return finding.Blocker("stale-machines", "find what launches them", "%s must still be replaced", words.Count(len(subjects), "machine")).Mendable().About(subjects)
}

// UnhealthyMasters takes what is wrong with each, by instance or group.
func UnhealthyMasters(problems map[string]string) []finding.Finding {
	var subjects []report.Subject
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		subjects = append(subjects, report.Subject{Name: name, Reason: problems[name]})
	}
	return finding.Blocker("masters-unhealthy", "mend them, or use --strategy emergency if the keys themselves are the cause", "the masters are not all healthy").
		Mendable().About(subjects)
}

// Outsiders finds Nodes that rotator cannot replace. All it knows of one is when it joined.
func Outsiders(course *intent.Course, nodes []kube.Node, machines []roll.Machine, at phases.Trust) []finding.Finding {
	if at == phases.Promoted || course.Direction().SparesNodes(at) || !course.Reach().Any(phases.OnNodes) {
		return nil
	}
	since := course.State().Milestones.RootCA
	if at != phases.Staged {
		since = new(course.State().Phases.Get(phases.Promote).FinishedAt)
	}
	// A rollback asks nothing of them about a point that the rotation never reached.
	if !course.Direction().OutgoingSigned || at == phases.Staged && since != nil && since.IsZero() {
		return nil
	}
	known := map[string]bool{}
	for _, machine := range machines {
		known[machine.ID] = true
	}
	var ready, unready []report.Subject
	for _, node := range nodes {
		if known[node.InstanceID] || !trust.NotAfter(node.CreatedAt, since) {
			continue
		}
		subject := report.Subject{Name: node.Name, Reason: "joined with the outgoing CA"}
		if node.Ready {
			ready = append(ready, subject)
		} else {
			unready = append(unready, subject)
		}
	}
	return slices.Concat(
		finding.Blocker("outside-nodes", "rejoin them with the present keys, or pass --abandon-nodes", "%s outside every group and NodePool would be locked out", words.Count(len(ready), "Node")).
			Unless(course.Overrides.AbandonNodes).UnlessAll(byName(course.Overrides.Named.Nodes)).In(course.PhaseOf(phases.Gate)).About(ready),
		finding.Warning("outside-nodes-unready", "", "Nodes that are in no group and not ready cannot come back with their credentials").About(unready),
	)
}
