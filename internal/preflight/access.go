package preflight

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
)

// Access asks what AWS and the state store would let a run do, and changes nothing.
type Access interface {
	cloud.Permissions
	// TryConditionalRead returns store.ErrUnconditional if the store ignores a condition on reading this object.
	TryConditionalRead(ctx context.Context, url string) error
}

// checkAccess finds what AWS or the state store would not let this run do.
func (p *Preflight) checkAccess(ctx context.Context, roster roll.Roster) []finding.Finding {
	if p.Access == nil {
		return nil
	}
	if p.DryRun {
		p.Course.Note("Only a real run can tell whether the state store allows writes and honours their conditions, and whether AWS allows detaching and deregistering instances.")
	}
	// Any other error says nothing about conditions, and the real run tries them on writes.
	findings := check.UnconditionalStore(p.Access.TryConditionalRead(ctx, p.Store.Cluster.URL("kops-version.txt")))
	ownKops := !p.HasApplyCommand && !check.Terraformed(roster.Groups)
	needed := check.Needs(p.Course, roster, ownKops && p.Credentials.ChangeTemplates())
	if len(needed) == 0 {
		return findings
	}
	instances, templates := check.Samples(p.Course, roster)
	allowed, err := p.Access.Allowed(ctx, instances, templates)
	if err != nil {
		findings = append(findings, finding.Warning("permissions-unknown", "a denial will stop the run when it comes", "cannot tell whether AWS allows the rotation's writes: %v", err))
	}
	return append(findings, check.Permissions(needed, allowed, p.DryRun)...)
}
