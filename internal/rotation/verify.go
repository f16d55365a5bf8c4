package rotation

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/health"
	"rotator/internal/report"
	"rotator/internal/step"
)

// Verify tries the latest rotation's old credentials on every verifier, and asks whether the cluster is well.
func Verify(ctx context.Context, edges Edges) (report.Proof, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return report.Proof{}, err
	}
	if r.State() == nil {
		return report.Proof{}, fault.Refused.Errorf("%s has not been rotated, so there is no old credential to try", edges.Cluster.Name).
			WithHint("`rotator inspect` shows its credentials")
	}
	// A keyset that was not read has no old keys to try, and would pass for that reason.
	if err := r.tools.Store.RequireKeysets(r.State().Keysets()...); err != nil {
		return report.Proof{}, err
	}
	// A relay takes nothing away and ends by itself, so it needs no lease.
	r.credentials.Prober.Relay = edges.Kube.Relay
	unsynced := r.tools.API.Sync(ctx) // port-forward goes by the pods
	checks, err := step.Proof(ctx, r.tools)
	if err != nil {
		return report.Proof{}, err
	}
	findings := append(check.Proof(r.Course, checks), verifyHealth(ctx, r.tools.Health, unsynced)...)
	return report.Proof{Header: r.header("proof"), RotationID: r.State().ID, Checks: checks}, finding.Refusal("verify", findings)
}

func verifyHealth(ctx context.Context, monitor *health.Monitor, unsynced error) []finding.Finding {
	if unsynced != nil {
		return finding.Blocker("api-unreachable", "check the kubeconfig's address", "cannot tell whether the nodes and workloads are well: %v", unsynced).Alone()
	}
	findings, err := monitor.Settled(ctx, check.Afterwards, step.GatePatience, nil)
	if err != nil {
		return finding.Failure("cannot tell whether the nodes and workloads are well", err).Alone()
	}
	return findings
}
