package cli

import (
	"context"
	"time"

	"rotator/internal/handout"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// handouts is what the store says about credentials that are held outside the cluster.
type handouts struct {
	identity kube.Identity
	rotation handout.Rotation
	keysets  map[string]pki.Keyset // those that can be read
	ledger   handout.Ledger
}

func (s session) readHandouts(ctx context.Context) (handouts, error) {
	identity, err := rotation.Identity(ctx, s.edges)
	if err != nil {
		return handouts{}, err
	}
	status, err := rotation.Status(ctx, s.edges)
	if err != nil {
		return handouts{}, err
	}
	h := handouts{identity: identity, rotation: rotationOf(status), keysets: map[string]pki.Keyset{}, ledger: handout.LedgerOf(s.edges.Cluster, s.edges.Store)}
	names, err := s.edges.Cluster.KeysetNames(ctx)
	for _, name := range names {
		stored, _ := s.edges.Cluster.Keyset(ctx, name)
		h.keysets[name] = stored.Keyset
	}
	return h, err
}

func rotationOf(status report.Status) handout.Rotation {
	r := handout.Rotation{
		Strategy: phases.Strategy(status.Strategy), Rollback: status.Rollback,
		Keys: map[string]handout.Swap{}, Started: map[phases.Name]time.Time{}, Ended: map[phases.Name]time.Time{},
	}
	for _, phase := range status.Phases {
		r.Started[phases.Name(phase.Name)], r.Ended[phases.Name(phase.Name)] = phase.StartedAt, phase.FinishedAt
	}
	for _, credential := range status.Credentials {
		r.Credentials = append(r.Credentials, credential.Name)
		for _, key := range credential.Keys {
			swap := r.Keys[credential.Name]
			if (key.Role == report.RoleNew) != status.Rollback {
				swap.Incoming = key.ID
			} else {
				swap.Outgoing = append(swap.Outgoing, key.ID)
			}
			r.Keys[credential.Name] = swap
		}
	}
	return r
}
