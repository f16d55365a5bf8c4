package controller

import (
	"context"
	"maps"
	"time"

	"github.com/go-logr/logr"

	"rotator/internal/reload/snapshot"
)

// collect sweeps for unused snapshots. With none in the cache it asks the API server nothing.
func (r *reconciler) collect(ctx context.Context, log logr.Logger) error {
	collector := snapshot.Collector{API: r.api}
	ticker := time.NewTicker(r.options.CollectEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		copies := r.sources.copies()
		maps.DeleteFunc(copies, func(namespace string, _ []snapshot.Stored) bool { return !r.namespaceInScope(ctx, namespace) })
		deleted, err := collector.Sweep(ctx, copies)
		copiesCollected.Add(float64(deleted))
		if err != nil && ctx.Err() == nil {
			log.Error(err, "cannot collect snapshots")
		}
	}
}
