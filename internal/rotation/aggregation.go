package rotation

import (
	"context"
	"slices"

	"rotator/internal/kube"
	"rotator/pkg/phases"
)

// pruneAggregation edits a ConfigMap to which API servers only ever add CAs.
func (r *Run) pruneAggregation(ctx context.Context) error {
	aggregation, err := r.edges.Kube.Aggregation(ctx)
	if err != nil {
		return err
	}
	pruned := false
	for name, bundle := range aggregationBundles(&aggregation) {
		drop, keyset := r.state.swap(name).drop, r.keysets[name]
		if r.state.rotates(name) && slices.ContainsFunc(keyset.IDsIn(*bundle), func(id string) bool { return slices.Contains(drop, id) }) {
			*bundle, pruned = keyset.Without(*bundle, drop), true
		}
	}
	if !pruned {
		return nil
	}
	return r.edges.Kube.SetAggregation(ctx, aggregation)
}

func aggregationBundles(aggregation *kube.Aggregation) map[string]*[]byte {
	return map[string]*[]byte{phases.KubernetesCA: &aggregation.ClientCAs, phases.AggregatorCA: &aggregation.RequestHeaderCAs}
}
