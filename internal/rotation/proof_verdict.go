package rotation

import (
	"fmt"
	"slices"
	"strings"

	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// judgeProof sorts the checks that did not pass by what would mend them.
func (r *Run) judgeProof(checks []report.Check) []finding {
	var alive, published, registered, lockedOut, servers, untried, others []report.Subject
	underWay := !r.state.finished() && !r.state.started(phases.Verify)
	for _, check := range checks {
		subject := report.Subject{Name: check.Verifier, Reason: strings.TrimSuffix(check.Credential+": "+check.Detail, ": ")}
		switch unproven := check.Old == report.Unproven || check.New == report.Unproven; {
		case check.Verifier == discoveryService && !underWay && (check.Old == report.Accepted || check.New == report.Refused):
			registered = append(registered, report.Subject{Name: check.Verifier, Reason: fmt.Sprintf("key %s is %s, and the new one %s", check.OldKey, check.Old, check.New)})
		case check.Verifier == aggregationVerifier && !underWay && check.Old == report.Accepted:
			published = append(published, report.Subject{Name: check.Credential, Reason: "key " + check.OldKey})
		case check.Verifier == archiveVerifier && r.shape.TokenAuthFile:
			untried = append(untried, subject)
		case check.Old == report.Accepted:
			alive = append(alive, subject)
		case check.New == report.Refused:
			lockedOut = append(lockedOut, subject)
		case unproven && strings.HasPrefix(check.Verifier, apiServer):
			servers = append(servers, subject)
		case unproven:
			others = append(others, subject)
		}
	}
	hint := "replace those machines"
	switch {
	case underWay:
		hint = "finish the rotation"
	case slices.ContainsFunc(alive, func(subject report.Subject) bool { return subject.Name == stateStore }):
		hint = "find what restored it, and rotate again"
	}
	registeredHint := discoveryServiceHint
	if r.journal != nil { // `verify` has no override
		registeredHint += ", or pass --keep-published-keys"
	}
	findings := slices.Concat(
		blocker("old-credential-works", hint, "an old credential still works in %s", words.Count(len(alive), "place")).mendable().transient().about(alive),
		blocker("new-credential-refused", hint, "a new credential is refused in %s", words.Count(len(lockedOut), "place")).mendable().transient().about(lockedOut),
		blocker("old-ca-published", "remove those certificates with `kubectl -n kube-system edit configmap extension-apiserver-authentication`",
			"aggregated API servers still accept %s", words.Count(len(published), "old CA")).mendable().transient().about(published),
		blocker("discovery-service-keeps-keys", registeredHint, "kOps' discovery service publishes other keys than the cluster trusts, and STS goes by those").
			unless(r.options.Overrides.KeepPublishedKeys).transient().about(registered),
		blocker("archive-lost", restoreArchive, "the outgoing static tokens cannot be tried").about(untried),
		r.unprovenServers(servers),
	)
	if len(others) > 0 {
		findings = append(findings, warning("checks-unproven", "", "%s could not be made live, and are marked unproven", words.Count(len(others), "check")))
	}
	for i := range findings {
		findings[i] = findings[i].in(phases.Verify)
	}
	return findings
}
