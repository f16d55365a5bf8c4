package credential

import (
	"context"

	"rotator/internal/finding"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// aggregatorCA signs the certificate with which an API server speaks for a user to an aggregated one.
type aggregatorCA struct{ keyset }

var aggregatorCAKind = keysetKind(phases.AggregatorCA, func(k keyset) credential { return aggregatorCA{k} })

func (a aggregatorCA) request(key pki.Key) (probe.Request, error) {
	name := "aggregator" // kOps' default
	if allowed := a.cluster().Spec.KubeAPIServer.RequestheaderAllowedNames; len(allowed) > 0 {
		name = allowed[0]
	}
	return probe.AsFrontProxy(key, name)
}

func (a aggregatorCA) evidence(ctx context.Context, w *Witness, _ phases.Trust) ([]finding.Finding, error) {
	w.requireAccepted(ctx, a.keyset, a.request)
	return nil, nil
}

func (a aggregatorCA) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	return w.proveKeys(ctx, a, a.keyset, a.request, func(row report.Check, _ pki.Key) []report.Check {
		return []report.Check{a.proveAggregated(ctx, row)}
	})
}
