package rotation

import (
	"context"

	"rotator/internal/kube"
)

// Identity is the CA and bundle for a kubeconfig that works now and for as long as any can.
func Identity(ctx context.Context, edges Edges) (kube.Identity, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return kube.Identity{}, err
	}
	return r.credentials.LastingIdentity(), nil
}
