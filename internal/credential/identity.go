package credential

import (
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

// Identity is the CA that every API server accepts now, and those that one may present.
func (s *Scope) Identity() kube.Identity {
	ca := s.clusterCA()
	signer, roots := ca.keys().PrimaryID, ca.keys().TrustedIDs()
	if ca.changing() {
		signer, roots = ca.swap().AcceptedByMasters(s.state())
	}
	return kube.Identity{Signer: ca.key(signer), Roots: ca.keys().Select(roots)}
}

// RequireIdentity fails if the cluster's CA could not be read.
func (s *Scope) RequireIdentity() error { return s.Store.RequireKeysets(s.clusterCA().name) }

// UseIdentity makes later requests with the present Identity.
func (s *Scope) UseIdentity() {
	identity := s.Identity()
	s.Kube.UseIdentity(identity)
	s.Prober.Admin, s.Prober.Roots = identity.Signer, identity.Roots
}

// LastingIdentity is the CA and bundle for a kubeconfig that works now, and for as long as any can.
func (s *Scope) LastingIdentity() kube.Identity {
	ca, identity := s.clusterCA(), s.Identity()
	if !ca.changing() {
		return identity
	}
	if s.state().Phases.Done(phases.Stage) { // every server accepts the incoming CA
		identity.Signer = ca.incoming()
	}
	if s.state().Phases.Done(phases.Promote) { // and none presents the outgoing
		identity.Roots = ca.keys().Select(ca.swap().Kept)
	}
	return identity
}

func (k keyset) changing() bool {
	state := k.state()
	return state != nil && state.Rotates(k.name) && !state.Finished()
}
