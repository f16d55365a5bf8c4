package rotation

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/handout"
	"rotator/internal/intent"
	"rotator/pkg/phases"
)

// readsAuditLogs is true while the gate that reads them lies ahead.
func (r *Run) readsAuditLogs() bool {
	state := r.State()
	return len(r.edges.AuditLogs.Paths) > 0 && r.Kind != intent.Idle && !state.Emergency() && !state.Phases.Started(phases.Distrust) &&
		r.Reach().Any(phases.PodCA|phases.PodTokens|phases.InTokenFile)
}

// checkAuditLogs refuses a log that cannot be read before the first write, rather than at the gate.
func (r *Run) checkAuditLogs(ctx context.Context) error {
	switch {
	case len(r.edges.AuditLogs.Paths) == 0:
		return nil
	case !r.readsAuditLogs():
		r.Note("The audit log is not read: no gate lies ahead before which a credential of API clients ends.")
		return nil
	case !r.State().Phases.Done(phases.Reissue):
		r.Note("The audit log must reach past the end of reissue. Unless it is kept current, the rotation will stop before distrust for a newer one.")
	}
	return r.edges.AuditLogs.Check(ctx)
}

// oldCallers is the audit logs' say at the gate before distrust.
func (r *Run) oldCallers(ctx context.Context) ([]finding.Finding, error) {
	if !r.readsAuditLogs() {
		return nil, nil
	}
	ledger, signers := handout.LedgerOf(r.edges.Cluster, r.edges.Store), r.credentials.TokenSigners()
	log, err := r.edges.AuditLogs.Judge(ctx, r.edges.Kube, ledger, handout.RotationOf(r.State()), signers)
	if err != nil {
		return nil, err
	}
	return check.Callers(r.Course, log), nil
}

// callersAhead is the dry run's look at that gate, once it is the next.
func (r *Run) callersAhead(ctx context.Context) ([]finding.Finding, error) {
	if err := r.checkAuditLogs(ctx); err != nil || !r.State().Phases.Done(phases.Reissue) || !r.tools.API.Synced {
		return nil, err
	}
	findings, err := r.oldCallers(ctx)
	return check.Foreseen(r.Course, findings), err
}
