package credential

import (
	"context"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// clusterCA signs what kubelets, API servers and administrators present, and pods verify the API with it.
type clusterCA struct{ keyset }

var clusterCAKind = kind{
	name: phases.KubernetesCA,
	// Every cluster has it, so its loss is reported even if nothing lists it.
	find: func(context.Context, *Scope) []string { return []string{phases.KubernetesCA} },
	open: func(s *Scope, _ string) credential { return s.clusterCA() },
}

func (s *Scope) clusterCA() clusterCA {
	return clusterCA{keyset{Scope: s, name: phases.KubernetesCA, inUserData: true}}
}

func (c clusterCA) outages() []string {
	const kubeconfigs = "Every kubeconfig outside the cluster stops working; `rotator ca-bundle` prints the CAs that it needs, and `rotator kubeconfig --user` a new one."
	// kOps orders a bundle by key ID, the oldest first, whichever key signs.
	const firstOnly = "kOps puts the old CA first in every bundle, so a client that trusts only a bundle's first certificate "
	switch direction := c.direction(); {
	case c.state().Emergency() || !direction.OutgoingSigned:
		return []string{kubeconfigs}
	case direction.SparesNodes(phases.Staged):
		return []string{
			"Every kubeconfig from before the rotation works until distrust; `rotator kubeconfig` prints one that is right for the present phase.",
			firstOnly + "fails from distrust until it reads the bundle again.",
		}
	case direction.Back:
		return []string{kubeconfigs, firstOnly + "fails until promote has ended."}
	}
	return []string{kubeconfigs, firstOnly + "fails from promote until it reads the bundle again after distrust."}
}

func (c clusterCA) evidence(ctx context.Context, w *Witness, at phases.Trust) ([]finding.Finding, error) {
	for _, server := range w.requireAccepted(ctx, c.keyset, probe.AsAdmin) {
		if issuer, _ := c.keys().Issuer(server.Certificate); at != phases.Staged {
			w.note(server, nil, issuer.ID == c.swap().Incoming, "presents a certificate from the outgoing CA")
		}
	}
	findings, err := c.kubeletEvidence(ctx, w, at)
	if err != nil || at != phases.Staged {
		return findings, err
	}
	read, _, err := c.LackingRootCA(ctx)
	return append(findings, check.Outdated(read)...), err
}

func (c clusterCA) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	return w.proveKeys(ctx, c, c.keyset, probe.AsAdmin, func(row report.Check, outgoing pki.Key) []report.Check {
		return append(append(w.proveKubelets(ctx, row, outgoing, c.incoming()), c.proveAggregated(ctx, row)), c.proveNoBridge(ctx, w, row, outgoing)...)
	})
}

// LackingRootCA lists the bundles without the incoming CA: those that pods read, and the others.
func (s *Scope) LackingRootCA(ctx context.Context) (read, unread []report.Subject, err error) {
	bundles, err := s.Kube.RootCAs(ctx)
	if err != nil {
		return nil, nil, err
	}
	secrets, err := s.Kube.TokenSecrets(ctx)
	if err != nil {
		return nil, nil, err
	}
	keys, incoming := s.clusterCA().keys(), s.clusterCA().swap().Incoming
	read, unread = check.BundlesLacking(s.API.Cached, bundles, secrets, func(bundle []byte) bool { return slices.Contains(keys.IDsIn(bundle), incoming) })
	return read, unread, nil
}
