package rotation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"rotator/internal/exit"
	"rotator/internal/store"
	"rotator/internal/wait"
)

// journal writes the checkpoint, and with each write renews its lease.
type journal struct {
	store   store.Store
	url     string
	leaseID string
	lose    context.CancelCauseFunc // stops the run

	// turn is a lock on state and version. It is held across a write, and a
	// goroutine that waited for a sync.Mutex would stop testing/synctest's clock.
	turn    chan struct{}
	state   *checkpoint
	version string

	renewedAt atomic.Pointer[time.Time] // when the last write that succeeded began
	lastError atomic.Pointer[error]
}

func (j *journal) renew(ctx context.Context) {
	for wait.Sleep(ctx, max(leaseWatch, renewEvery-j.age())) == nil {
		if j.check() != nil {
			return
		}
		if j.age() < renewEvery { // a save has renewed it meanwhile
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
	j.renewedAt.Store(&time.Time{}) // so that every later check fails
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
