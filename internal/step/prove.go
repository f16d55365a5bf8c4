package step

import (
	"context"

	"rotator/internal/audit"
	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// prove ends a rotation only when the outgoing credentials are refused, and keeps the proof for the audit record.
func prove(ctx context.Context, t *Tools, phase phases.Phase) error {
	// An escalation may have inherited the hold, and no run comes after one that is killed at its very end.
	if err := ReleaseDrift(ctx, t); err != nil {
		return err
	}
	// An API server on its way out may have added its CAs once more, in this rotation or an earlier one.
	if err := t.Credentials.PruneAggregation(ctx); err != nil {
		return err
	}
	return insist(ctx, t, phase, func(ctx context.Context) ([]finding.Finding, error) {
		checks, err := Proof(ctx, t)
		if err != nil {
			return nil, err
		}
		t.Journal.Edit(func(state *checkpoint.State) { state.Audit.Proof = audit.Stored(checks) })
		return check.Proof(t.Course, checks), nil
	})
}

// Proof tries each outgoing credential on every verifier. It writes nothing.
func Proof(ctx context.Context, t *Tools) ([]report.Check, error) {
	if err := t.Credentials.Reread(ctx); err != nil {
		return nil, err
	}
	_, machines, err := everyMachine(ctx, t, phases.Final)
	if err != nil {
		return nil, err
	}
	// A machine of a group that the listing left out would not be asked.
	if err := finding.Refusal("verify", t.Survey.CheckListings(ctx)); err != nil {
		return nil, err
	}
	return t.Credentials.Prove(ctx, machines)
}
