package check

import (
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/override"
	"rotator/internal/report"
	"rotator/internal/words"
)

// byName accepts a subject that an override names.
func byName(names override.Names) func(report.Subject) bool {
	return func(subject report.Subject) bool { return names.Cover(subject.Name) }
}

// byWorkload accepts a pod whose workload is named.
func byWorkload(names override.Names) func(report.Subject) bool {
	return func(pod report.Subject) bool { return names.Cover(pod.Group) }
}

// forced accepts a pod that --force-pods names, or whose workload it does.
func forced(course *intent.Course) func(report.Subject) bool {
	return func(pod report.Subject) bool { return course.Overrides.Named.Pods.Cover(pod.Name, pod.Group) }
}

// UnmatchedNames warns of what an override names and the cluster lacks. Only a start leaves that to --strict:
// on a resume, the override may have done its work.
func UnmatchedNames(course *intent.Course, flag, noun string, names override.Names, objects []string) []finding.Finding {
	var unmatched []report.Subject
	for _, name := range names.Unmatched(objects) {
		unmatched = append(unmatched, report.Subject{Name: name, Reason: "matches no " + noun})
	}
	return finding.Warning("override-unmatched", "check the spelling", "%s does nothing for %s", flag, words.Count(len(unmatched), "name")).
		Unless(course.Kind != intent.Starting).About(unmatched)
}
