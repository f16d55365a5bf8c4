package check

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// APIServer starts the name of a verifier that must not stay unproven.
const APIServer = "API server "

// Objects starts the name of a verifier that is the content of an etcd cluster.
const Objects = "objects in etcd "

// ClientOf starts the name of a client that knows one CA, and judges an API server by it.
const ClientOf = "a client of " + APIServer

// These verifiers are no machines, so no roll mends them.
const (
	StateStore       = "state store"
	Archive          = "archive"
	Aggregation      = "aggregation ConfigMap"
	DiscoveryService = "discovery service"
)

// What mends those.
const (
	RestoreArchive       = "restore that secret from the bucket's earlier versions"
	DiscoveryServiceHint = "overwrite the DiscoveryEndpoint of each master that is gone with one that has no keys, or have the service's operator remove them"
)

// Proof sorts the checks that did not pass by what would mend them.
func Proof(course *intent.Course, checks []report.Check) []finding.Finding {
	var alive, published, registered, lockedOut, servers, untried, encrypted, others []report.Subject
	underWay := !course.State().Finished() && !course.State().Phases.Started(phases.Verify)
	for _, row := range checks {
		subject := report.Subject{Name: row.Verifier, Reason: strings.TrimSuffix(row.Credential+": "+row.Detail, ": ")}
		switch unproven := row.Old == report.Unproven || row.New == report.Unproven; {
		case row.Verifier == DiscoveryService && !underWay && (row.Old == report.Accepted || row.New == report.Refused):
			registered = append(registered, report.Subject{Name: row.Verifier, Reason: fmt.Sprintf("key %s is %s, and the new one %s", row.OldKey, row.Old, row.New)})
		case row.Verifier == Aggregation && !underWay && row.Old == report.Accepted:
			published = append(published, report.Subject{Name: row.Credential, Reason: "key " + row.OldKey})
		case row.Verifier == Archive && course.Reach().Any(phases.InTokenFile):
			untried = append(untried, subject)
		case strings.HasPrefix(row.Verifier, Objects) && !underWay && row.Old == report.Accepted:
			encrypted = append(encrypted, subject)
		case row.Old == report.Accepted:
			alive = append(alive, subject)
		case row.New == report.Refused:
			lockedOut = append(lockedOut, subject)
		case unproven && strings.HasPrefix(row.Verifier, APIServer):
			servers = append(servers, subject)
		case unproven:
			others = append(others, subject)
		}
	}
	hint := "replace those machines"
	switch {
	case underWay:
		hint = "finish the rotation"
	case slices.ContainsFunc(alive, func(subject report.Subject) bool { return subject.Name == StateStore }):
		hint = "find what restored it, and rotate again"
	}
	findings := slices.Concat(
		finding.Blocker("old-credential-works", hint, "an old credential still works in %s", words.Count(len(alive), "place")).Mendable().Transient().About(alive),
		finding.Blocker("new-credential-refused", hint, "a new credential is refused in %s", words.Count(len(lockedOut), "place")).Mendable().Transient().About(lockedOut),
		finding.Blocker("old-ca-published", "remove those certificates with `kubectl -n kube-system edit configmap extension-apiserver-authentication`",
			"aggregated API servers still accept %s", words.Count(len(published), "old CA")).Mendable().Transient().About(published),
		finding.Blocker("discovery-service-keeps-keys", course.OrPass(DiscoveryServiceHint, "--keep-published-keys"),
			"kOps' discovery service publishes other keys than the cluster trusts, and STS goes by those").
			Unless(course.Overrides.KeepPublishedKeys).Transient().About(registered),
		finding.Blocker("old-key-encrypts", "put that key back from the archive, as after restoring an etcd backup (see docs/troubleshooting.md)",
			"etcd holds objects that only the outgoing encryption key can read").About(encrypted),
		finding.Blocker("archive-lost", RestoreArchive, "the outgoing static tokens cannot be tried").About(untried),
		UnprovenServers(course, servers),
	)
	if len(others) > 0 {
		findings = append(findings, finding.Warning("checks-unproven", "", "%s could not be made live, and are marked unproven", words.Count(len(others), "check")))
	}
	for i := range findings {
		findings[i] = findings[i].In(phases.Verify)
	}
	return findings
}
