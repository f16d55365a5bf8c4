package rotation

import (
	"context"

	"rotator/internal/kube"
	"rotator/pkg/phases"
)

// identity is the CA that every API server accepts now, and those that one may present.
func (r *Run) identity() kube.Identity {
	keyset := r.keysets[phases.KubernetesCA]
	signer, roots := keyset.PrimaryID, keyset.TrustedIDs()
	if r.changingCA() {
		signer, roots = r.state.acceptedCA()
	}
	return kube.Identity{Signer: r.key(phases.KubernetesCA, signer), Roots: keyset.Select(roots)}
}

func (r *Run) changingCA() bool {
	return r.state != nil && r.state.rotates(phases.KubernetesCA) && !r.state.finished()
}

// acceptedCA follows the masters, which lag behind the store until they are replaced.
func (c *checkpoint) acceptedCA() (signer string, roots []string) {
	s, emergency := c.swap(phases.KubernetesCA), c.Strategy == phases.Emergency
	switch {
	case emergency && c.started(phases.Masters): // a leaked CA vouches for no server
		return s.to, s.keep
	case emergency || s.shortcut == "" && (c.Trust == "" || c.Trust == phases.Staged):
		return s.signer, s.both()
	}
	return s.to, s.both()
}

func (r *Run) useIdentity() {
	identity := r.identity()
	r.edges.Kube.UseIdentity(identity)
	r.prober.Admin, r.prober.Roots = identity.Signer, identity.Roots
}

// Identity is the CA and bundle for a kubeconfig that works now and for as long as any can.
func Identity(ctx context.Context, edges Edges) (kube.Identity, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return kube.Identity{}, err
	}
	identity := r.identity()
	if !r.changingCA() {
		return identity, nil
	}
	s := r.state.swap(phases.KubernetesCA)
	if r.state.done(phases.Stage) { // every server accepts the incoming CA
		identity.Signer = r.key(phases.KubernetesCA, s.to)
	}
	if r.state.done(phases.Promote) { // and none presents the outgoing
		identity.Roots = r.keysets[phases.KubernetesCA].Select(s.keep)
	}
	return identity, nil
}
