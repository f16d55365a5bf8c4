package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"rotator/internal/reload/policy"
	"rotator/internal/reload/workload"
)

var (
	register = promauto.With(metrics.Registry)

	eventsTotal = register.NewCounterVec(prometheus.CounterOpts{
		Name: "rotator_events_total", Help: "Events about workloads, by type and reason.",
	}, []string{"type", "reason"})
	rolloutsInFlight = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_rollouts_in_flight", Help: "Rollouts and rounds of evictions that count towards the cap.",
	})
	rolloutsWaiting = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_rollouts_waiting", Help: "Workloads that wait for a place under the cap.",
	})
	deliverySeconds = register.NewHistogram(prometheus.HistogramOpts{
		Name: "rotator_delivery_seconds", Help: "From the start of a rollout or a round of evictions to its end.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12),
	})
	copiesCollected = register.NewCounter(prometheus.CounterOpts{
		Name: "rotator_snapshots_collected_total", Help: "Snapshots deleted because nothing names them.",
	})
)

// These stay within the API server's limits for an Event.
const (
	maxMessage = 1000
	maxAction  = 128
)

// note is something to tell a workload's owner.
type note struct {
	kind, reason, message string
	// Events that differ only in their message are merged, so this sets them apart.
	action string
}

func normal(reason, format string, args ...any) note {
	return note{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...), "Deliver"}
}

func warning(reason, format string, args ...any) note {
	return note{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...), "Deliver"}
}

func badAnnotation(problem policy.Problem) note {
	n := warning("BadAnnotation", "%s", problem)
	n.action = problem.Annotation[:min(len(problem.Annotation), maxAction)]
	return n
}

func (r *reconciler) tell(ctx context.Context, w workload.Workload, notes ...note) {
	for _, n := range notes {
		if len(n.message) > maxMessage {
			n.message = strings.ToValidUTF8(n.message[:maxMessage], "") + "…"
		}
		r.events.Eventf(w.Object, nil, n.kind, n.reason, n.action, "%s", n.message)
		eventsTotal.WithLabelValues(n.kind, n.reason).Inc()
		log.FromContext(ctx).Info(n.message, "workload", w.String(), "reason", n.reason)
	}
}

// warn tells of each lasting problem once, when it begins.
func (r *reconciler) warn(ctx context.Context, w workload.Workload, m *memory, problems []note) {
	for _, problem := range problems {
		if !slices.Contains(m.warned, problem) {
			r.tell(ctx, w, problem)
		}
	}
	m.warned = problems
}
