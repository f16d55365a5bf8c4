package check

import (
	"fmt"
	"slices"

	"rotator/internal/auditlog"
	"rotator/internal/finding"
	"rotator/internal/handout"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// Callers closes the gate before distrust on those whom an audit log shows with an old credential, and on a log that may hide some.
func Callers(course *intent.Course, log report.AuditLog) []finding.Finding {
	var atRisk, gaps []report.Subject
	for _, caller := range log.Callers {
		if auditlog.IsAtRisk(caller) {
			atRisk = append(atRisk, report.Subject{Name: caller.User, Reason: fmt.Sprintf("%s; last call %s, %s", caller.Detail, handout.Moment(caller.LastSeenAt), caller.Origin())})
		}
	}
	for _, gap := range log.Gaps {
		gaps = append(gaps, report.Subject{Name: "the log", Reason: gap})
	}
	overrides := course.Overrides
	users := words.Map(log.Callers, func(caller report.Caller) string { return caller.User })
	return slices.Concat(
		finding.Blocker("old-callers", "give them new credentials and pass an --audit-window that begins after that, or pass --abandon-callers=USER",
			"the audit log shows %s whose credential is old, or may be", words.Count(len(atRisk), "caller")).
			Unless(overrides.AbandonCallers).UnlessAll(byName(overrides.Named.Callers)).In(phases.Distrust).About(atRisk),
		finding.Blocker("audit-log-incomplete", "fetch the log of every API server again, or pass a shorter --audit-window", "the audit log cannot show who still calls").
			In(phases.Distrust).About(gaps),
		UnmatchedNames(course, "--abandon-callers", "caller in the audit log", overrides.Named.Callers, users),
	)
}
