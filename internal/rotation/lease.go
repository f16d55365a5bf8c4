package rotation

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
	"rotator/internal/wait"
)

const (
	leaseLife    = 30 * time.Second
	renewEvery   = 10 * time.Second
	actingLife   = 25 * time.Second        // a holder stops acting this long after it last renewed
	leaseWatch   = time.Second             // between two looks at a lease, or two tries to renew it
	requestLimit = 5 * time.Second         // for one try, so that three fit between renewEvery and actingLife
	releaseLimit = 1500 * time.Millisecond // for letting go after Ctrl-C, which is promised to take under 2 s

	takeOverAttempts = 10 // each may lose a race with a write of the holder's
)

// lease lives as long after the checkpoint's last write as leaseLife, by the store's clock.
type lease struct {
	Holder string `json:"holder"`
	ID     string `json:"id"`
	Writes int    `json:"writes"` // makes each renewal a new version
}

func (s stored) leaseHeld() bool {
	return s.state != nil && s.state.Lease != nil && s.ReadAt.Sub(s.ModifiedAt) <= leaseLife
}

func heldBy(holder string) error {
	return fault.Locked.Errorf("another run holds the lease: %s", holder).
		WithHint("follow it with `rotator status`, or end it with --take-over")
}

// awaitLease tells a live holder from a killed one by watching for a renewal.
func (r *Run) awaitLease(ctx context.Context) error {
	defer r.edges.Progress.Waiting("")
	for current := r.stored; current.leaseHeld(); {
		r.edges.Progress.Waiting("the lease of " + current.state.Lease.Holder + " to be renewed or to run out")
		if err := wait.Sleep(ctx, leaseWatch); err != nil {
			return err
		}
		var err error
		if current.Object, err = r.edges.Store.Get(ctx, checkpointURL(r.edges)); err != nil {
			return err
		}
		if current.Version != r.stored.Version {
			return heldBy(r.stored.state.Lease.Holder)
		}
	}
	return nil
}

// takeOver replaces the holder, then waits until it must have stopped acting.
func (r *Run) takeOver(ctx context.Context) error {
	taken, err := r.replaceLease(ctx)
	for attempt := 1; errors.Is(err, store.ErrConflict) && attempt < takeOverAttempts; attempt++ {
		taken, err = r.replaceLease(ctx)
	}
	if err != nil || taken == nil {
		return err
	}
	r.edges.Progress.Waiting(taken.Holder + " to notice that its lease was taken")
	defer r.edges.Progress.Waiting("")
	return wait.Sleep(ctx, actingLife)
}

// replaceLease returns the lease that it overwrote, or nil if none is held any more.
func (r *Run) replaceLease(ctx context.Context) (*lease, error) {
	current, err := readCheckpoint(ctx, r.edges)
	if err != nil || !current.leaseHeld() {
		return nil, err
	}
	taken := current.state.Lease
	current.state.Lease = &lease{Holder: r.options.Who, ID: rand.Text()}
	data, err := json.Marshal(current.state)
	if err != nil {
		return nil, err
	}
	_, err = store.Write(ctx, r.edges.Store, checkpointURL(r.edges), data, current.Version)
	return taken, err
}

// acquire writes the checkpoint with a new lease, and keeps renewing it. Held ends when it is lost.
func (r *Run) acquire(ctx context.Context) (held context.Context, stopRenewing func(), err error) {
	j := &journal{store: r.edges.Store, url: checkpointURL(r.edges), state: r.state, turn: make(chan struct{}, 1), version: r.stored.Version, leaseID: rand.Text()}
	r.state.Lease = &lease{Holder: r.options.Who, ID: j.leaseID}
	j.renewedAt.Store(new(time.Now()))
	held, j.lose = context.WithCancelCause(ctx)
	if err := j.put(ctx, *r.state); err != nil {
		j.lose(err)
		if errors.Is(err, store.ErrConflict) {
			err = heldBy("it began at the same moment")
		}
		return nil, nil, err
	}
	r.journal = j
	// Renewal outlasts Ctrl-C, because a running update does.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		j.renew(renewing)
	}()
	return held, func() {
		stop()
		<-stopped
		j.lose(nil)
	}, nil
}
