package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/store"
	"rotator/internal/wait"
)

// takeOverAttempts is high because each may lose a race with a write of the holder's.
const takeOverAttempts = 10

// LeaseHeld reports whether a run may have been at work when the checkpoint was read.
func (s Stored) LeaseHeld() bool {
	return s.State != nil && s.State.Lease != nil && s.ReadAt.Sub(s.ModifiedAt) <= LeaseLife
}

func heldBy(holder string) error {
	return fault.Locked.Errorf("another run holds the lease: %s", holder).
		WithHint("follow it with `rotator status`, or end it with --take-over")
}

// Overtaken returns the error for another run that has taken the lease since the checkpoint was read, or nil if none is known.
func (j *Journal) Overtaken(ctx context.Context) error {
	if j.read.LeaseHeld() {
		return nil
	}
	if current, err := j.readStored(ctx); err == nil && current.LeaseHeld() {
		return heldBy(current.State.Lease.Holder)
	}
	return nil
}

// AwaitLease tells a live holder from a killed one by watching for a renewal.
func (j *Journal) AwaitLease(ctx context.Context, waiting func(reason string)) error {
	defer waiting("")
	for current := j.read; current.LeaseHeld(); {
		waiting("the lease of " + current.State.Lease.Holder + " to be renewed or to run out")
		if err := wait.Sleep(ctx, leaseWatch); err != nil {
			return err
		}
		var err error
		if current.Object, err = j.store.Get(ctx, j.url()); err != nil {
			return err
		}
		if current.Version != j.read.Version {
			return heldBy(j.read.State.Lease.Holder)
		}
	}
	return nil
}

// TakeOver replaces the holder, then waits until it must have stopped acting. The journal is then outdated.
func (j *Journal) TakeOver(ctx context.Context, who string, waiting func(reason string)) error {
	taken, err := j.replaceLease(ctx, who)
	for attempt := 1; errors.Is(err, store.ErrConflict) && attempt < takeOverAttempts; attempt++ {
		taken, err = j.replaceLease(ctx, who)
	}
	if err != nil || taken == nil {
		return err
	}
	waiting(taken.Holder + " to notice that its lease was taken")
	defer waiting("")
	return wait.Sleep(ctx, actingLife)
}

// replaceLease returns the lease that it overwrote, or nil if none is held any more.
func (j *Journal) replaceLease(ctx context.Context, who string) (*checkpoint.Lease, error) {
	current, err := j.readStored(ctx)
	if err != nil || !current.LeaseHeld() {
		return nil, err
	}
	data, err := current.State.With(func(state *checkpoint.State) { state.Lease = &checkpoint.Lease{Holder: who, ID: rand.Text()} }).Encode()
	if err != nil {
		return nil, err
	}
	_, err = store.Write(ctx, j.store, j.url(), data, current.Version)
	return current.State.Lease, err
}

// Acquire stores the state with a new lease, and keeps renewing it. The context ends when it is lost.
func (j *Journal) Acquire(ctx context.Context, who string) (held context.Context, stopRenewing func(), err error) {
	l := &lease{store: j.store, url: j.url(), id: rand.Text(), version: j.read.Version}
	l.renewedAt.Store(new(time.Now()))
	held, l.lose = context.WithCancelCause(ctx)
	leased := j.stamped(j.State()).With(func(state *checkpoint.State) { state.Lease = &checkpoint.Lease{Holder: who, ID: l.id} })
	if err := l.put(ctx, leased); err != nil {
		l.lose(err)
		if errors.Is(err, store.ErrConflict) {
			err = heldBy("it began at the same moment")
		}
		return nil, nil, err
	}
	j.state.Store(leased)
	j.held.Store(l)
	// Renewal outlasts Ctrl-C, because a running update does.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		j.renew(renewing, l)
	}()
	return held, func() {
		stop()
		<-stopped
		l.lose(nil)
	}, nil
}

func (j *Journal) renew(ctx context.Context, l *lease) {
	for wait.Sleep(ctx, max(leaseWatch, RenewEvery-l.age())) == nil {
		if l.check() != nil {
			return
		}
		if l.age() < RenewEvery { // a save has renewed it meanwhile
			continue
		}
		if decided, is := errors.AsType[*fault.Error](j.Save(ctx, func(*checkpoint.State) {})); is {
			l.lose(decided)
			return
		}
	}
}

// Leased reports whether this run has taken the lease, even if it has lost it since.
func (j *Journal) Leased() bool { return j.held.Load() != nil }

// Check fails unless the lease is surely this run's.
func (j *Journal) Check() error {
	if held := j.held.Load(); held != nil {
		return held.check()
	}
	return fault.Failed.Errorf("this command holds no lease, and so may change nothing")
}
