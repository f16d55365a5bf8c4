package preview

import (
	"slices"

	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Phases describes the plan's phases, and how far each has come.
func Phases(course *intent.Course) (reports []report.Phase) {
	selected := course.Selected()
	for _, phase := range course.Plan {
		described := Progress(course.State().Phases.Get(phase.Name))
		described.Selected = slices.ContainsFunc(selected, func(other phases.Phase) bool { return other.Name == phase.Name })
		for _, step := range phase.Steps {
			described.Steps = append(described.Steps, report.Step{Action: string(step.Action), Text: StepText(course, step)})
		}
		reports = append(reports, described)
	}
	return reports
}

// Progress describes a phase without its steps.
func Progress(record checkpoint.Phase) report.Phase {
	described := report.Phase{Name: string(record.Name), State: report.PhasePending, StartedAt: record.StartedAt, FinishedAt: record.FinishedAt}
	switch {
	case !record.FinishedAt.IsZero():
		described.State = report.PhaseDone
	case !record.StartedAt.IsZero():
		described.State = report.PhaseStarted
	}
	return described
}
