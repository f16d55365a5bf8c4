package cli

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/cli/exitcode"
	"rotator/internal/progress"
	"rotator/internal/report"
)

func TestTheExitCodeOfStatus(t *testing.T) {
	for condition, want := range map[report.Condition]struct{ watched, idle int }{
		report.IsAbsent: {0, 0}, report.IsFinished: {0, 0}, report.IsRolledBack: {0, 0}, report.IsRunning: {5, 3}, report.IsWaiting: {5, 0},
		report.IsPaused: {5, 3}, report.IsRefused: {3, 3}, report.IsFailed: {1, 3}, report.IsKilled: {1, 3}, report.IsInterrupted: {1, 3},
	} {
		status := report.Status{Condition: condition, AdvancedAt: time.Now().Add(-2 * time.Hour)}
		for flags, code := range map[statusFlags]int{{}: 0, {idleLimit: 3 * time.Hour}: 0, {watch: true}: want.watched, {idleLimit: time.Hour}: want.idle} {
			if got := exitcode.Of(flags.verdict(status)); got != code {
				t.Errorf("%s with %+v exits with %d, want %d", condition, flags, got, code)
			}
		}
	}
}

func TestWatchingEndsOnceARunIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		stuck := func(context.Context) (report.Status, error) {
			return report.Status{Condition: report.IsRunning, AdvancedAt: began, Activity: report.Activity{Phase: "stage", Step: "replace nodes", WaitingFor: "i-1 to join"}}, nil
		}
		var shown strings.Builder
		display := progress.New(&shown, progress.Plain, "")
		err := (&statusFlags{watch: true, idleLimit: time.Minute}).follow(t.Context(), stuck, display)
		display.Close()
		if err != nil || time.Since(began) != time.Minute+watchEvery || strings.Count(shown.String(), "replace nodes") != 1 || !strings.Contains(shown.String(), "waiting for i-1 to join") {
			t.Errorf("after %v and %v it has shown:\n%s", time.Since(began), err, &shown)
		}
	})
}
