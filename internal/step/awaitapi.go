package step

import (
	"context"
	"fmt"
	"time"

	"rotator/internal/intent"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

const (
	reviveEvery = 2 * time.Minute
	// reviveSoon is how long a rollback waits for an API that the new keys may have brought down.
	reviveSoon = 15 * time.Second
)

// awaitAPI fills the cache once. The API may be away while the only master is replaced.
func awaitAPI(ctx context.Context, t *Tools) error {
	if t.API.Synced {
		return nil
	}
	revived := time.Now()
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		away := t.API.Sync(ctx)
		if away == nil {
			return wait.State{}, nil
		}
		var err error
		if time.Since(revived) > reviveAfter(t.Course) && !t.state().Emergency() {
			revived, err = time.Now(), revive(ctx, t)
		}
		return wait.State{
			For:  fmt.Sprintf("the Kubernetes API (%v)", away),
			Hint: "check the way to the API, and terminate any master that was launched before the last update and never booted",
		}, err
	})
}

func reviveAfter(course *intent.Course) time.Duration {
	switch direction := course.Direction(); {
	case direction.Shortcut != "":
		return min(reviveSoon, course.Patience()/4)
	case direction.Back:
		return min(reviveEvery, course.Patience()/4)
	}
	return reviveEvery
}

// revive helps a cluster whose only master died while an update was half done.
func revive(ctx context.Context, t *Tools) error {
	if t.Course.Direction().Back {
		// A rollback's first step needs the API, which needs whole templates.
		if t.state().Trust == "" {
			if err := t.Converge.To(ctx, phases.Staged); err != nil {
				return err
			}
			if err := t.awaitClocks(ctx); err != nil {
				return err
			}
		}
		// Masters that booted with what it withdraws may be why the API is down.
		if err := t.roller(t.state().Trust).ReapFailedMasters(ctx); err != nil {
			return err
		}
	}
	return t.roller(t.state().Trust).ReapOnlyMaster(ctx)
}
