package rotation

import (
	"context"

	"rotator/internal/handout"
	"rotator/internal/kube"
	"rotator/pkg/pki"
)

// Handouts is what the store says about credentials that are held outside the cluster.
type Handouts struct {
	// Identity is the CA and bundle for a kubeconfig that works now and for as long as any can.
	Identity     kube.Identity
	Rotation     handout.Rotation
	Keysets      map[string]pki.Keyset // those that can be read
	TokenSigners pki.Keyset
	Ledger       handout.Ledger
}

// ReadHandouts needs only the state store.
func ReadHandouts(ctx context.Context, edges Edges) (Handouts, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return Handouts{}, err
	}
	return Handouts{
		Identity: r.credentials.LastingIdentity(), Rotation: handout.RotationOf(r.State()), Keysets: r.credentials.Store.Keysets,
		TokenSigners: r.credentials.TokenSigners(),
		Ledger:       handout.LedgerOf(edges.Cluster, edges.Store), // which needs no lease, and so no fence
	}, nil
}
