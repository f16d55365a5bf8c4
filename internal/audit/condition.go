package audit

import (
	"cmp"
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/cli/exitcode"
	"rotator/internal/report"
)

func reportedRuns(stored []checkpoint.Run) (runs []report.Run) {
	for _, run := range stored {
		reported := report.Run{
			Who: run.Who, Version: run.Version, StartedAt: run.StartedAt, EndedAt: run.EndedAt, ExitCode: report.NotEnded, Overrides: run.Overrides, Approval: run.Approval,
			Reason: run.Reason, Caller: run.Caller, Cause: run.Cause, Hint: run.Hint, Evicted: run.Evicted, Activity: report.Activity(run.Activity),
		}
		if !run.EndedAt.IsZero() {
			reported.ExitCode, reported.Outcome = run.ExitCode, exitcode.KindOf(run.ExitCode)
		}
		runs = append(runs, reported)
	}
	return runs
}

// explain says how a rotation stands, and why.
func explain(status *report.Status) {
	var last report.Run
	for _, last = range status.Runs {
		status.Reason, status.Evicted = cmp.Or(status.Reason, last.Reason), status.Evicted+last.Evicted
	}
	status.Condition, status.AdvancedAt = report.Condition(status.State), lastAdvance(*status)
	switch status.State {
	case report.Running:
		status.Activity, status.AdvancedAt = last.Activity, cmp.Or(last.Activity.AdvancedAt, latest(status.AdvancedAt, last.StartedAt))
		if last.Activity.OnPurpose {
			status.Condition = report.IsWaiting
		}
	case report.Stopped:
		stopAt(status, last)
	}
}

func stopAt(status *report.Status, run report.Run) {
	status.Condition = report.StoppedBy(run.Outcome)
	status.Stop = &report.Stop{At: run.EndedAt, Planned: status.Condition == report.IsPaused, Cause: run.Cause, Hint: run.Hint}
	if status.Activity = run.Activity; run.ExitCode == 0 {
		status.Activity = report.Activity{} // it left no step half done
	}
}

// AddRefusals adds the runs that preflight turned away. If one is the last to have tried, it is why the rotation stands still.
func AddRefusals(status *report.Status, refused []checkpoint.Run) {
	if status.Refusals = reportedRuns(refused); len(refused) == 0 || status.State != report.Stopped {
		return
	}
	refusal, run := status.Refusals[len(refused)-1], status.Runs[len(status.Runs)-1]
	if refusal.StartedAt.After(latest(run.StartedAt, run.EndedAt, run.Activity.AdvancedAt)) {
		stopAt(status, refusal)
	}
}

// lastAdvance leaves out a run that only repeated steps. Otherwise a nightly job that stops at the same place would never look idle.
func lastAdvance(status report.Status) time.Time {
	achieved := status.StartedAt
	for _, phase := range slices.Concat(status.Earlier, status.Phases) {
		achieved = latest(achieved, phase.StartedAt, phase.FinishedAt)
	}
	for _, replaced := range status.Replaced {
		achieved = latest(achieved, replaced.At)
	}
	advanced := achieved
	for _, run := range status.Runs {
		if run.Evicted > 0 || !run.StartedAt.After(achieved) {
			advanced = latest(advanced, run.Activity.AdvancedAt)
		}
	}
	return advanced
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Row is a rotation in the history.
func Row(state *checkpoint.State, status report.Status) report.Rotation {
	row := report.Rotation{
		ID: status.RotationID, Condition: status.Condition, Strategy: status.Strategy, Credentials: state.Credentials, Reason: status.Reason,
		StartedAt: status.StartedAt, FinishedAt: status.FinishedAt, Runs: len(status.Runs), Replaced: len(status.Replaced), Evicted: status.Evicted,
	}
	if len(status.Runs) > 0 {
		row.Who, row.Caller = status.Runs[0].Who, status.Runs[0].Caller
	}
	return row
}
