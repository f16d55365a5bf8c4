package step

import (
	"context"

	"rotator/internal/check"
	"rotator/internal/finding"
)

// AwaitWell returns once the cluster is as well as when the rotation began, and otherwise refuses to take this action.
// A rollback and an emergency may be the cure, so they are judged only at their end.
func AwaitWell(ctx context.Context, t *Tools, action string, when check.Occasion) error {
	if when == check.BetweenPhases && (t.Course.Direction().Back || t.state().Emergency()) {
		return nil
	}
	if err := awaitAPI(ctx, t); err != nil {
		return err
	}
	var findings []finding.Finding
	err := t.When.Pausable(ctx, func(ctx context.Context) (err error) {
		findings, err = t.Health.Settled(ctx, when, t.Course.Patience(), func(ctx context.Context) error { return t.roller(t.state().Trust).Reap(ctx) })
		return err
	})
	if err != nil {
		return err
	}
	finding.Warn(t.Progress, findings)
	return finding.Refusal(action, findings)
}
