package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
	"rotator/internal/report"
	"rotator/internal/summary"
)

const fleetClusters = 200

// BenchmarkFleet reads one real cluster's summary, and copies of it under other names.
func BenchmarkFleet(b *testing.B) {
	l := labtest.Start(b, labtest.Options{NoWorkloads: true})
	l.MustRun("rotator", "inspect", "--publish")
	published, err := l.Store.Read(b.Context(), summary.File)
	for i := 1; i < fleetClusters && err == nil; i++ {
		name := fmt.Sprintf("cluster-%d.example.com", i)
		err = state.Open(l.AWS.S3, lab.StateStore+"/"+name).Write(b.Context(), summary.File, bytes.ReplaceAll(published, []byte(lab.ClusterName), []byte(name)))
	}
	if err != nil {
		b.Fatal(err)
	}

	began := time.Now()
	output := l.MustRun("rotator", "fleet", "-o", "json")
	atMost(b, time.Since(began).Seconds(), 5, "fleet-s")
	var fleet report.Fleet
	if err := json.Unmarshal([]byte(output), &fleet); err != nil || len(fleet.Clusters) != fleetClusters {
		b.Fatalf("it lists %d clusters: %v", len(fleet.Clusters), err)
	}
}
