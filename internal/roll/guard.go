package roll

import (
	"context"
	"time"

	"rotator/internal/roll/schedule"
)

const (
	guardEvery = 30 * time.Second
	// guardServes lets one guard do for a burst of surged nodes. A group takes longer than this to launch.
	guardServes = 2 * time.Second
)

func (r *Roller) guard(ctx context.Context) error {
	if err := r.Rotation.Guard(ctx); err != nil {
		return err
	}
	r.GuardedAt = time.Now()
	return nil
}

func (r *Roller) guardUnlessWithin(ctx context.Context, recent time.Duration) error {
	if time.Since(r.GuardedAt) < recent {
		return nil
	}
	return r.guard(ctx)
}

// withdrawn reports whether a permit that was given has been taken back. It is asked after the guard, which may run an update of minutes.
func (r *Roller) withdrawn(permitted schedule.Permit) bool {
	return permitted.Go() && !r.Permit.Ask(permitted.Disruption).Go()
}
