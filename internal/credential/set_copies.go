package credential

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/copies"
	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

// Copies finds outgoing credentials that someone put where no rotation reaches.
func (s *Set) Copies(ctx context.Context, at phases.Trust) ([]finding.Finding, error) {
	found := check.NewCopies(s.Course, at)
	if found == nil {
		return nil, nil
	}
	if err := s.readArchive(ctx); err != nil {
		return nil, err
	}
	search := &copies.Search{}
	for _, each := range rotated[copyable](s) {
		if err := each.addTo(ctx, search); err != nil {
			return nil, err
		}
	}
	if len(search.Changes)+len(search.StaticTokens) == 0 {
		return nil, nil
	}
	err := s.Kube.Values(ctx, func(value kube.Value) { found.Add(value, search.In(value.Data)) })
	return found.Findings(), err
}
