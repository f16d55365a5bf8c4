package audit

import (
	"errors"
	"testing"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/report"
)

func hour(n int) time.Time { return time.Date(2027, 3, 1, n, 0, 0, 0, time.UTC) }

// ran is a run of two hours, which last moved after one.
func ran(from, exitCode int, cause string) checkpoint.Run {
	run := checkpoint.Run{StartedAt: hour(from), Activity: checkpoint.Activity{Step: "replace nodes", AdvancedAt: hour(from + 1)}}
	if exitCode != report.NotEnded {
		run.End(hour(from+2), exitCode, errors.New(cause))
	}
	return run
}

func TestWhyARotationStandsWhereItDoes(t *testing.T) {
	edited := func(run checkpoint.Run, edit func(*checkpoint.Run)) checkpoint.Run {
		edit(&run)
		return run
	}
	type runs = []checkpoint.Run
	live, paused := ran(0, report.NotEnded, ""), ran(0, 5, "--timeout")
	for name, c := range map[string]struct {
		runs, refusals runs
		leased         bool
		want           report.Condition
		cause          string
		advanced       int
	}{
		"at work":                        {runs: runs{live}, leased: true, want: report.IsRunning, advanced: 1},
		"outside its window":             {runs: runs{edited(live, func(r *checkpoint.Run) { r.Activity.OnPurpose = true })}, leased: true, want: report.IsWaiting, advanced: 1},
		"killed":                         {runs: runs{live}, want: report.IsKilled, advanced: 1},
		"after --until":                  {runs: runs{ran(0, 0, "")}, want: report.IsPaused, advanced: 1},
		"paused":                         {runs: runs{paused}, want: report.IsPaused, cause: "--timeout", advanced: 1},
		"failed":                         {runs: runs{ran(0, 1, "denied")}, want: report.IsFailed, cause: "denied", advanced: 1},
		"cancelled":                      {runs: runs{ran(0, 143, "a signal")}, want: report.IsInterrupted, cause: "a signal", advanced: 1},
		"stopped at the same gate again": {runs: runs{paused, ran(5, 3, "the gate")}, want: report.IsRefused, cause: "the gate", advanced: 1},
		"stopped after more evictions":   {runs: runs{paused, edited(ran(5, 3, "the gate"), func(r *checkpoint.Run) { r.Evicted = 1 })}, want: report.IsRefused, cause: "the gate", advanced: 6},
		"turned away since":              {runs: runs{paused}, refusals: runs{ran(5, 3, "no kops")}, want: report.IsRefused, cause: "no kops", advanced: 1},
		"turned away, and then let in":   {runs: runs{paused, ran(9, 5, "a window")}, refusals: runs{ran(5, 3, "no kops")}, want: report.IsPaused, cause: "a window", advanced: 1},
		"another turned away meanwhile":  {runs: runs{live}, refusals: runs{ran(5, 3, "no kops")}, leased: true, want: report.IsRunning, advanced: 1},
		"resumed by the first release":   {runs: runs{paused, {StartedAt: hour(5)}}, leased: true, want: report.IsRunning, advanced: 5},
	} {
		state := &checkpoint.State{Phases: checkpoint.Phases{{Name: "stage", StartedAt: hour(0)}}, Lease: &checkpoint.Lease{}, Audit: checkpoint.Audit{Runs: c.runs}}
		status := Record(state, c.leased)
		AddRefusals(&status, c.refusals)
		if status.Condition != c.want || !status.AdvancedAt.Equal(hour(c.advanced)) {
			t.Errorf("%s: %s, last advanced at %v", name, status.Condition, status.AdvancedAt)
		}
		if stop := status.Stop; (stop == nil) != c.leased || stop != nil && (stop.Cause != c.cause || stop.Planned != (c.want == report.IsPaused)) {
			t.Errorf("%s: its stop is %+v", name, stop)
		}
		if last := status.Runs[len(status.Runs)-1]; last.EndedAt.IsZero() != (last.ExitCode == report.NotEnded) {
			t.Errorf("%s: the exit code is %d", name, last.ExitCode)
		}
	}
}
