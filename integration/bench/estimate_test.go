package bench

import (
	"encoding/json"
	"errors"
	"math"
	"syscall"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	"rotator/internal/report"
)

// BenchmarkEstimate stops a rotation once its first node has gone, and compares the plan of the resume with what follows.
func BenchmarkEstimate(b *testing.B) {
	l := labtest.Start(b, labtest.Options{Masters: masters, Nodes: smallNodes, BootTime: bootTime})
	first := l.Command("rotator", "rotate", "--yes")
	if err := first.Start(); err != nil {
		b.Fatal(err)
	}
	l.Eventually(10*time.Minute, func() error {
		if l.Report().Replaced.Nodes == 0 {
			return errors.New("no node has gone")
		}
		return nil
	})
	if err := first.Process.Signal(syscall.SIGINT); err != nil || first.Wait() == nil {
		b.Fatalf("the first run was not interrupted: %v", err)
	}

	var plan report.Plan
	var status report.Status
	unplanned := json.Unmarshal([]byte(l.MustRun("rotator", "rotate", "-o", "json")), &plan)
	began := time.Now()
	if err := errors.Join(unplanned, json.Unmarshal([]byte(l.MustRun("rotator", "rotate", "--yes", "-o", "json")), &status)); err != nil {
		b.Fatal(err)
	}

	expectWithinAFifth := func(what string, seconds int, took time.Duration) {
		b.Logf("%s: %d s against %v", what, seconds, took.Round(time.Second))
		atMost(b, math.Abs(float64(seconds)/took.Seconds()-1), 0.2, what+"-error")
	}
	expectWithinAFifth("whole", plan.Estimate.Seconds, time.Since(began))
	finished := map[string]time.Time{}
	for _, phase := range status.Phases {
		finished[phase.Name] = phase.FinishedAt
	}
	for _, impact := range plan.Impacts {
		if len(impact.Restarts) > 0 {
			expectWithinAFifth(impact.Phase, impact.Seconds, finished[impact.Phase].Sub(began))
		}
		began = finished[impact.Phase]
	}
}
