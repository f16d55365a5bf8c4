package roll

import (
	"context"
	"time"

	"rotator/internal/roll/schedule"
)

const (
	guardEvery = 30 * time.Second
	// One guard serves a surge for restPerGuard times its own duration, within these bounds.
	// A group takes longer than either to launch, so no guard could be much fresher.
	guardServesAtLeast = 2 * time.Second
	guardServesAtMost  = 5 * time.Second
	restPerGuard       = 10
)

func (r *Roller) guard(ctx context.Context) error {
	began := time.Now()
	if err := r.Rotation.Guard(ctx); err != nil {
		return err
	}
	r.GuardedAt, r.guardTook = time.Now(), time.Since(began)
	return nil
}

// guardServes keeps a surge from spending its time on reading everything back, where that is slow.
func (r *Roller) guardServes() time.Duration {
	return min(max(guardServesAtLeast, restPerGuard*r.guardTook), guardServesAtMost)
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
