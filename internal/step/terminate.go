package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	"rotator/internal/fault"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// terminateMasters is an emergency's: all go, undrained, and the API is down until new ones have booted.
func terminateMasters(ctx context.Context, t *Tools, at phases.Trust) (err error) {
	defer func() {
		if failed, decided := errors.AsType[*fault.Error](err); decided && failed.Kind == fault.Failed {
			err = fault.Failed.Errorf("%w", err).WithHint("%s; if the new keys are the cause, `%s` starts over with fresh ones", failed.Hint, t.Course.StartOverCommand())
		}
	}()
	roller := t.roller(at)
	roller.Leaving = func(ctx context.Context, masters []roll.Machine, within time.Duration) error {
		return t.Credentials.WithOutgoingMasters(func() error { return t.seeMastersOff(ctx, masters, within) })
	}
	if err := roller.TerminateMasters(ctx); err != nil {
		return err
	}
	t.API.Synced = false
	if err := awaitAPI(ctx, t); err != nil {
		return err
	}
	return t.roller(at).DeleteDeadNodes(ctx)
}

// terminateNodes is an emergency's: they go in batches, undrained.
func terminateNodes(ctx context.Context, t *Tools, at phases.Trust) error {
	if err := cmp.Or(t.awaitClocks(ctx), awaitNodePools(ctx, t, at)); err != nil {
		return err
	}
	return t.roller(at).TerminateNodes(ctx)
}
