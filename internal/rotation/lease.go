package rotation

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"rotator/internal/exit"
	"rotator/internal/store"
	"rotator/internal/wait"
)

const (
	leaseLife    = 30 * time.Second
	renewEvery   = 10 * time.Second
	actingLife   = 25 * time.Second // a holder stops acting this long after it last renewed
	leaseWatch   = time.Second
	releaseLimit = 1500 * time.Millisecond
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
	return exit.Locked.Errorf("another run holds the lease: %s", holder).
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
	for attempt := 1; ; attempt++ {
		current, err := readCheckpoint(ctx, r.edges)
		if err != nil || !current.leaseHeld() {
			return err
		}
		holder := current.state.Lease.Holder
		current.state.Lease = &lease{Holder: r.options.Who, ID: rand.Text()}
		data, err := json.Marshal(current.state)
		if err != nil {
			return err
		}
		_, err = store.Write(ctx, r.edges.Store, checkpointURL(r.edges), data, current.Version)
		if errors.Is(err, store.ErrConflict) && attempt < 10 {
			continue
		}
		if err != nil {
			return err
		}
		r.edges.Progress.Waiting(holder + " to notice that its lease was taken")
		defer r.edges.Progress.Waiting("")
		return wait.Sleep(ctx, actingLife)
	}
}

// journal writes the checkpoint and keeps its lease.
type journal struct {
	store     store.Store
	url       string
	state     *checkpoint
	turn      chan struct{} // held to edit or write state
	version   string
	leaseID   string
	renewedAt atomic.Pointer[time.Time]
	lastError atomic.Pointer[error]
	lose      context.CancelCauseFunc
}

// acquire writes the checkpoint with a new lease. The context that it returns ends when that is lost.
func (r *Run) acquire(ctx context.Context) (context.Context, func(), error) {
	j := &journal{store: r.edges.Store, url: checkpointURL(r.edges), state: r.state, turn: make(chan struct{}, 1), version: r.stored.Version, leaseID: rand.Text()}
	r.state.Lease = &lease{Holder: r.options.Who, ID: j.leaseID}
	if err := j.write(ctx); errors.Is(err, store.ErrConflict) {
		return nil, nil, heldBy("it began at the same moment")
	} else if err != nil {
		return nil, nil, err
	}
	r.journal = j
	held, lose := context.WithCancelCause(ctx)
	j.lose = lose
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
		lose(nil)
	}, nil
}

func (j *journal) renew(ctx context.Context) {
	for wait.Sleep(ctx, max(leaseWatch, renewEvery-j.age())) == nil && j.check() == nil {
		if j.age() < renewEvery {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, renewEvery/2)
		err := j.save(attempt, func(*checkpoint) {})
		cancel()
		if exit.CodeOf(err) == exit.Locked {
			return
		}
	}
}

// age uses the wall clock as well, because the monotonic one stops while a laptop sleeps.
func (j *journal) age() time.Duration {
	renewedAt := *j.renewedAt.Load()
	return max(time.Since(renewedAt), time.Since(renewedAt.Round(0)))
}

// check fails once the lease may have passed to someone else. It precedes every outside write.
func (j *journal) check() error {
	age := j.age()
	if age < actingLife {
		return nil
	}
	cause := errors.New("this process was frozen")
	if last := j.lastError.Load(); last != nil {
		cause = *last
	}
	err := exit.Failed.Errorf("stopped, because the lease could not be renewed for %v: %w", age.Round(time.Second), cause).
		WithHint("mend that, then run the same command again")
	j.lose(err)
	return err
}

// edit changes the state in memory. The next save or renewal stores it.
func (j *journal) edit(change func(*checkpoint)) {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	change(j.state)
}

func (j *journal) save(ctx context.Context, change func(*checkpoint)) error {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	if err := j.check(); err != nil {
		return err
	}
	change(j.state)
	err := j.write(ctx)
	if errors.Is(err, store.ErrConflict) {
		err = j.resolveConflict(ctx)
	}
	if err != nil {
		j.lastError.Store(&err)
	}
	return err
}

// resolveConflict goes on if the other write was an earlier one of this run, whose reply was lost.
func (j *journal) resolveConflict(ctx context.Context) error {
	object, err := j.store.Get(ctx, j.url)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	var other struct{ Lease lease }
	if json.Unmarshal(object.Data, &other) == nil && other.Lease.ID == j.leaseID {
		j.version = object.Version
		return j.write(ctx)
	}
	lost := exit.Locked.Errorf("stopped, because another run took the lease or the checkpoint was changed").WithHint("see `rotator status`")
	j.renewedAt.Store(&time.Time{})
	j.lose(lost)
	return lost
}

func (j *journal) write(ctx context.Context) error {
	if j.state.Lease != nil {
		j.state.Lease.Writes++
	}
	data, err := json.Marshal(j.state)
	if err != nil {
		return fmt.Errorf("encoding the checkpoint: %w", err)
	}
	began := time.Now()
	version, err := store.Write(ctx, j.store, j.url, data, j.version)
	if err != nil {
		return err
	}
	j.version = version
	j.renewedAt.Store(&began)
	j.lastError.Store(nil)
	return nil
}
