package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"rotator/internal/reload/workload"
)

var (
	register = promauto.With(metrics.Registry)

	eventsTotal = register.NewCounterVec(prometheus.CounterOpts{
		Name: "rotator_events_total", Help: "Events about workloads, by type and reason.",
	}, []string{"type", "reason"})
	changesTotal = register.NewCounterVec(prometheus.CounterOpts{
		Name: "rotator_changes_total", Help: "Secrets and ConfigMaps that came, went or changed, used or not.",
	}, []string{"kind"})
	deliveriesTotal = register.NewCounterVec(prometheus.CounterOpts{
		Name: "rotator_deliveries_total", Help: "Tries to begin a delivery, by whether it started or failed.",
	}, []string{"kind", "namespace", "result"})
	rolloutsInFlight = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_rollouts_in_flight", Help: "Rollouts and rounds of evictions that count towards the cap.",
	})
	rolloutsWaiting = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_rollouts_waiting", Help: "Workloads that wait for a place under the cap.",
	})
	canaryWaiting = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_canary_waiting", Help: "Workloads that wait for a canary to become ready.",
	})
	canaryHeld = register.NewGauge(prometheus.GaugeOpts{
		Name: "rotator_canary_held", Help: "Workloads that are held because their canary did not become ready.",
	})
	deliverySeconds = register.NewHistogram(prometheus.HistogramOpts{
		Name: "rotator_delivery_seconds", Help: "From the start of a rollout or a round of evictions to its end.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12),
	})
	copiesCollected = register.NewCounter(prometheus.CounterOpts{
		Name: "rotator_snapshots_collected_total", Help: "Snapshots deleted because nothing names them.",
	})
)

func countDelivery(id workload.ID, err error) {
	result := "started"
	if err != nil {
		result = "failed"
	}
	deliveriesTotal.WithLabelValues(string(id.Kind), id.Namespace, result).Inc()
}
