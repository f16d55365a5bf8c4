package check

import (
	"maps"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/words"
)

// Occasion says how much a check of the cluster's health asks.
type Occasion int

const (
	// BetweenPhases lets a lone node be down: a later roll replaces it.
	BetweenPhases Occasion = iota
	// Afterwards is `rotator verify`, to which a node that is just starting is nothing.
	Afterwards
	// AtTheEnd waits for every node.
	AtTheEnd
)

// Health turns the judge's word on machines and workloads into findings.
func Health(course *intent.Course, standing harm.Machines, worse []harm.Shortfall, when Occasion) []finding.Finding {
	accepted := course.Overrides.AllowDisruption
	workloads := finding.Blocker("workloads-worse", course.OrPass("find why their pods are not ready", harm.Override), "workloads have fewer ready pods than before the rotation").
		Unless(accepted).UnlessAll(byName(course.Overrides.Named.Workloads)).BlockingIf(!course.State().Emergency()).About(shortfallSubjects(worse))
	if len(standing.Together) > 0 {
		return slices.Concat(commonCause(course, standing.Together), workloads)
	}
	unwell := standing.At(harm.Failing, harm.NeverJoined)
	if when == AtTheEnd {
		unwell = append(unwell, standing.At(harm.Starting)...)
	}
	machines := finding.Blocker("nodes-unhealthy", course.OrPass("mend or terminate them", harm.Override), "the machines are not all healthy").
		Unless(accepted).BlockingIf(when != BetweenPhases).About(problemSubjects(unwell))
	return slices.Concat(machines, workloads)
}

// HealthAtStart refuses for machines that fail together, and lists whatever else is broken already.
func HealthAtStart(course *intent.Course, standing harm.Machines, record *harm.Record, degraded []harm.Shortfall) []finding.Finding {
	var broken []report.Subject
	if len(standing.Together) == 0 {
		broken = problemSubjects(standing.At(harm.Failing, harm.NeverJoined))
	}
	for _, title := range slices.Sorted(maps.Keys(record.Daemons)) {
		broken = append(broken, report.Subject{Name: title, Reason: "has no ready pod on " + words.Count(record.Daemons[title].Nodes, "node")})
	}
	broken = append(broken, shortfallSubjects(degraded)...)
	return slices.Concat(
		commonCause(course, standing.Together),
		finding.Warning("already-broken", "", "these are unwell already, and the rotation will not wait for them to mend").About(broken),
	)
}

// StillAwaited drops the subjects that have been seen well since the first look, at which awaited is nil.
func StillAwaited(findings []finding.Finding, awaited map[string]bool) (kept []finding.Finding, still map[string]bool) {
	still = map[string]bool{}
	for _, f := range findings {
		if f.Blocks && !f.IsCommonCause {
			f.Subjects = slices.DeleteFunc(f.Subjects, func(subject report.Subject) bool { return awaited != nil && !awaited[subject.Name] })
		}
		for _, subject := range f.Subjects {
			if awaited == nil || awaited[subject.Name] {
				still[subject.Name] = true
			}
		}
		kept = append(kept, f.About(f.Subjects)...)
	}
	return kept, still
}

func commonCause(course *intent.Course, together []harm.Problem) []finding.Finding {
	f := finding.Blocker("nodes-failing-together", course.OrPass(harm.CommonCauseHint, harm.Override), "%s", harm.CommonCause(together)).Unless(course.Overrides.AllowDisruption)
	f.IsCommonCause = true
	return f.About(problemSubjects(together))
}

func problemSubjects(problems []harm.Problem) (subjects []report.Subject) {
	for _, problem := range problems {
		subjects = append(subjects, report.Subject{Name: problem.ID, Group: problem.Group, Reason: problem.Reason})
	}
	return subjects
}

func shortfallSubjects(shortfalls []harm.Shortfall) (subjects []report.Subject) {
	for _, short := range shortfalls {
		subjects = append(subjects, report.Subject{Name: short.Title(), Reason: short.Reason()})
	}
	return subjects
}
