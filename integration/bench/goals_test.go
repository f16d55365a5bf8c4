package bench

import "testing"

// atMost and atLeast report a figure, and fail the benchmark if it misses its goal.

func atMost(b *testing.B, value, goal float64, unit string) {
	b.ReportMetric(value, unit)
	if value > goal {
		b.Errorf("%.3f %s misses the goal of at most %v", value, unit, goal)
	}
}

func atLeast(b *testing.B, value, goal float64, unit string) {
	b.ReportMetric(value, unit)
	if value < goal {
		b.Errorf("%.3f %s misses the goal of at least %v", value, unit, goal)
	}
}
