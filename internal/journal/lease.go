package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/store"
)

const (
	// LeaseLife is how long a lease lasts after the checkpoint's last write, by the store's clock.
	LeaseLife = 30 * time.Second
	// RenewEvery is the longest that a run leaves the checkpoint unwritten.
	RenewEvery   = 10 * time.Second
	actingLife   = 25 * time.Second // a holder stops acting this long after it last renewed
	leaseWatch   = time.Second      // between two looks at a lease, or two tries to renew it
	requestLimit = 5 * time.Second  // for one try, so that three fit between RenewEvery and actingLife
)

// lease is this run's right to write. The journal's turn guards version and writes.
type lease struct {
	store   store.Store
	url     string
	id      string
	lose    context.CancelCauseFunc // stops the run
	version string
	writes  int

	renewedAt atomic.Pointer[time.Time] // when the last write that succeeded began
	lastError atomic.Pointer[error]
}

// age uses the wall clock as well, because the monotonic one stops while a laptop sleeps.
func (l *lease) age() time.Duration {
	renewedAt := *l.renewedAt.Load()
	return max(time.Since(renewedAt), time.Since(renewedAt.Round(0)))
}

// check fails once the lease may have passed to someone else.
func (l *lease) check() error {
	age := l.age()
	if age < actingLife {
		return nil
	}
	cause := errors.New("this process was frozen")
	if last := l.lastError.Load(); last != nil {
		cause = *last
	}
	err := fault.Failed.Errorf("stopped, because the lease could not be renewed for %v: %w", age.Round(time.Second), cause).
		WithHint("mend that, then run the same command again")
	l.lose(err)
	return err
}

func (l *lease) write(ctx context.Context, state *checkpoint.State) error {
	err := l.put(ctx, state)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	object, err := timelyStore{l.store, l}.Get(ctx, l.url)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// The other write may be an earlier one of this run, whose reply was lost.
	var other struct{ Lease checkpoint.Lease }
	if json.Unmarshal(object.Data, &other) == nil && other.Lease.ID == l.id {
		l.version = object.Version
		return l.put(ctx, state)
	}
	lost := fault.Locked.Errorf("stopped, because another run took the lease or the checkpoint was changed").WithHint("see `rotator status`")
	l.renewedAt.Store(&time.Time{}) // so that every later check fails
	l.lose(lost)
	return lost
}

func (l *lease) put(ctx context.Context, state *checkpoint.State) error {
	if state.Lease != nil {
		l.writes++
		state = state.With(func(state *checkpoint.State) {
			state.Lease = &checkpoint.Lease{Holder: state.Lease.Holder, ID: state.Lease.ID, Writes: l.writes}
		})
	}
	data, err := state.Encode()
	if err != nil {
		return err
	}
	began := time.Now()
	version, err := store.Write(ctx, timelyStore{l.store, l}, l.url, data, l.version)
	if err != nil {
		return err
	}
	l.version = version
	l.renewedAt.Store(&began)
	l.lastError.Store(nil)
	return nil
}

// timelyStore gives up on a request that stalls, so that another try fits into the lease.
type timelyStore struct {
	store.Store
	lease *lease
}

func (s timelyStore) Get(ctx context.Context, url string) (object store.Object, err error) {
	err = s.lease.request(ctx, "a read", func(ctx context.Context) error {
		object, err = s.Store.Get(ctx, url)
		return err
	})
	return object, err
}

func (s timelyStore) Put(ctx context.Context, url string, data []byte, version string) (next string, err error) {
	err = s.lease.request(ctx, "a write", func(ctx context.Context) error {
		next, err = s.Store.Put(ctx, url, data, version)
		return err
	})
	return next, err
}

// request makes one try, and keeps its failure for check to name.
func (l *lease) request(ctx context.Context, what string, send func(context.Context) error) error {
	if err := l.check(); err != nil {
		return err
	}
	began := time.Now()
	try, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	err := send(try)
	if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) {
		return err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the state store did not complete %s of the checkpoint within %v", what, requestLimit)
	}
	if frozen := time.Since(began.Round(0)) > 2*requestLimit; !frozen {
		l.lastError.Store(&err)
	}
	return err
}
