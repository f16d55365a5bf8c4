package fleet

import (
	"io"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"rotator/internal/report"
	"rotator/internal/text"
	"rotator/internal/words"
)

// WriteMetrics prints a fleet in Prometheus' text format. It gives times and not ages, so that a file
// which is no longer renewed still raises its alerts.
func WriteMetrics(w io.Writer, fleet report.Fleet) error {
	registry := prometheus.NewRegistry()
	define := func(name, help string, labels ...string) gauge {
		return gauge{promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "rotator_" + name, Help: help}, labels)}
	}
	var (
		listed    = define("fleet_timestamp_seconds", "When the fleet was read.")
		stores    = define("store_readable", "1 if the state store could be listed and holds a cluster.", "store")
		readable  = define("summary_readable", "1 if the cluster has a summary that could be read.", "store", "cluster")
		published = define("summary_timestamp_seconds", "When the cluster's summary was written.", "store", "cluster")
		expires   = define("credential_expiry_timestamp_seconds", "When the credential expires, at the earliest.", "store", "cluster", "credential")
		created   = define("credential_created_timestamp_seconds", "When the oldest key of the credential that is still trusted was made.", "store", "cluster", "credential")
		condition = define("rotation_condition", "1 for the condition that the latest rotation is in.", "store", "cluster", "condition")
		started   = define("rotation_started_timestamp_seconds", "When the latest rotation began.", "store", "cluster")
		advanced  = define("rotation_advanced_timestamp_seconds", "When the latest rotation last advanced.", "store", "cluster")
		finished  = define("rotation_finished_timestamp_seconds", "When the latest rotation finished.", "store", "cluster")
	)
	listed.setTime(fleet.At)
	for _, row := range fleet.Clusters {
		stores.setIf(row.Cluster != "", row.Store)
		if row.Cluster == "" {
			continue
		}
		readable.setIf(row.Summary == report.SummaryRead, row.Store, row.Cluster)
		if row.Summary != report.SummaryRead {
			continue
		}
		published.setTime(row.PublishedAt, row.Store, row.Cluster)
		for _, credential := range row.Credentials {
			expires.setTime(credential.ExpiresAt, row.Store, row.Cluster, credential.Credential)
			created.setTime(credential.CreatedAt, row.Store, row.Cluster, credential.Credential)
		}
		for _, each := range report.Conditions {
			condition.setIf(each == row.Rotation.Condition, row.Store, row.Cluster, string(each))
		}
		started.setTime(row.Rotation.StartedAt, row.Store, row.Cluster)
		advanced.setTime(row.Rotation.AdvancedAt, row.Store, row.Cluster)
		finished.setTime(row.Rotation.FinishedAt, row.Store, row.Cluster)
	}

	families, err := registry.Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

type gauge struct{ *prometheus.GaugeVec }

func (g gauge) set(value float64, labels []string) {
	g.WithLabelValues(words.Map(labels, text.Plain)...).Set(value)
}

func (g gauge) setIf(holds bool, labels ...string) {
	value := 0.0
	if holds {
		value = 1
	}
	g.set(value, labels)
}

// setTime leaves out a time that is unknown.
func (g gauge) setTime(at time.Time, labels ...string) {
	if !at.IsZero() {
		g.set(float64(at.Unix()), labels)
	}
}
