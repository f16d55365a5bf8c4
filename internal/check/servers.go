package check

import (
	"slices"
	"strings"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/words"
)

// ContradictingServers closes a gate on servers whose answers show another point of trust.
func ContradictingServers(servers []report.Subject) []finding.Finding {
	return finding.Blocker("server-contradicts", "terminate those masters, one at a time", "live evidence contradicts what the masters booted with").Transient().About(servers)
}

// UnprovenServers names each server once, with the first question that it did not answer.
func UnprovenServers(course *intent.Course, unanswered []report.Subject) []finding.Finding {
	var subjects []report.Subject
	for _, subject := range unanswered {
		if !slices.ContainsFunc(subjects, func(seen report.Subject) bool { return seen.Name == subject.Name }) {
			subjects = append(subjects, subject)
		}
	}
	named := func(server report.Subject) bool {
		return course.Overrides.Named.Servers.Cover(strings.TrimPrefix(server.Name, APIServer))
	}
	hint := course.OrPass("make them reachable, directly or through the API's load balancer", "--allow-unproven-servers")
	return finding.Blocker("server-unproven", hint, "%s could not be probed", words.Count(len(subjects), "API server")).
		Unless(course.Overrides.AllowUnprovenServers).UnlessAll(named).Transient().About(subjects)
}

// UnprovenMembers closes no gate: what the masters booted with stands for them.
func UnprovenMembers(unanswered []report.Subject) []finding.Finding {
	return finding.Warning("etcd-unproven", "", "unproven: which CAs etcd takes on %s", words.Count(len(unanswered), "port")).About(unanswered)
}
