package model

import (
	"context"
	"time"

	"rotator/internal/kube"
)

// TryRewrite finds nothing in the way: the world has no admission webhooks.
func (c client) TryRewrite(ctx context.Context, _ []string, _ time.Duration) (kube.RewriteTrial, error) {
	return ask(ctx, c, "TryRewrite", func(w *world) kube.RewriteTrial { return kube.RewriteTrial{Tried: len(w.secrets)} })
}

// STSAudience finds none: the world's service accounts have no annotations.
func (c client) STSAudience(ctx context.Context, _ kube.Ref) (string, error) {
	return ask(ctx, c, "STSAudience", func(*world) string { return "" })
}
