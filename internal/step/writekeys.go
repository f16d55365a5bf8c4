package step

import (
	"context"
	"time"

	"rotator/pkg/phases"
)

// writeKeys brings the store, and then the launch templates, to a point of trust.
func writeKeys(ctx context.Context, t *Tools, phase phases.Phase, at phases.Trust) error {
	if !t.state().Emergency() && phase.Does(phases.ReplaceMasters) {
		if err := holdDrift(ctx, t); err != nil {
			return err
		}
	}
	defer func(began time.Time) { t.Seen.Update = max(t.Seen.Update, time.Since(began)) }(time.Now())
	return t.Converge.To(ctx, at)
}
