package check

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// TooManyWrites is the finding of a dry run that could not try every write.
var TooManyWrites = finding.Warning("writes-untried", "", "there are too many writes to try them all as a dry run")

// Rewrite judges the dry run of rewriting the encrypted objects. The note says what was not tried, or is "".
func Rewrite(trial kube.RewriteTrial, phase phases.Name) (_ []finding.Finding, note string) {
	var unfinished []report.Subject
	for _, resource := range trial.Unfinished {
		unfinished = append(unfinished, report.Subject{Name: resource, Reason: "not all of them were tried"})
	}
	return slices.Concat(
		TooManyWrites.In(phase).About(unfinished),
		finding.Warning("rewrite-refused", "let the API server update them, or delete them",
			"the old encryption key cannot go while these cannot be rewritten; the rotation will stop for this").In(phase).About(obstacles(trial.Refused)),
		finding.Warning("rewrite-alters", "check that those changes are wanted", "a mutating webhook will change %s as they are rewritten",
			words.Count(len(trial.Altered), "object")).In(phase).About(obstacles(trial.Altered)),
	), untriedNote(trial)
}

func untriedNote(trial kube.RewriteTrial) string {
	var untried []string
	if trial.Skipped > 0 {
		untried = append(untried, fmt.Sprintf("%d more, in namespaces of which one was tried", trial.Skipped))
	}
	if len(trial.Unfinished) > 0 {
		untried = append(untried, "the rest of "+words.Some(trial.Unfinished)+", for lack of time")
	}
	if len(untried) == 0 {
		return ""
	}
	return fmt.Sprintf("The rewrite was tried on %s. Not tried: %s.", words.Count(trial.Tried, "object"), strings.Join(untried, "; "))
}

func obstacles(found []kube.Obstacle) (subjects []report.Subject) {
	for _, obstacle := range found {
		subjects = append(subjects, report.Subject{Name: obstacle.Name, Reason: obstacle.Reason})
	}
	return subjects
}
