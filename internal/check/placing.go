// Package check is the rules of preflight, of the gates and of the proof: a picture goes in, and findings come out.
// It does no I/O.
package check

import (
	"cmp"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Foreseen turns what will stop a later step into warnings.
func Foreseen(course *intent.Course, ahead []finding.Finding) []finding.Finding {
	for i, f := range ahead {
		if f.Blocks && !course.State().Emergency() {
			ahead[i].Message += "; the rotation will stop for this"
		}
		ahead[i].Blocks = false
	}
	return ahead
}

// Placed gives each finding its phase, and under --strict lets all block that no override has accepted.
func Placed(course *intent.Course, findings []finding.Finding) []finding.Finding {
	first := course.Last
	if selected := course.Selected(); len(selected) > 0 {
		first = selected[max(0, slices.IndexFunc(selected, func(phase phases.Phase) bool { return len(phase.Steps) > 0 }))].Name
	}
	for i, f := range findings {
		findings[i].Phase = cmp.Or(f.Phase, string(first))
		if course.Strict && !f.Blocks && !f.IsAccepted {
			findings[i].Blocks, findings[i].Hint = true, cmp.Or(f.Hint, "mend that")+", or leave out --strict"
		}
	}
	return findings
}

// Gathered is the subjects of one finding, and the first phase that any of them affects.
type Gathered struct {
	Subjects []report.Subject
	phase    phases.Name
}

// Add takes in a subject that affects a phase of a strategy.
func (g *Gathered) Add(strategy phases.Strategy, phase phases.Name, subject report.Subject) {
	if order := strategy.Names(); g.phase == "" || slices.Index(order, phase) < slices.Index(order, g.phase) {
		g.phase = phase
	}
	g.Subjects = append(g.Subjects, subject)
}

// As returns the finding about them, or nothing if there are none.
func (g *Gathered) As(f finding.Finding) []finding.Finding { return f.In(g.phase).About(g.Subjects) }
