package rotation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
	"rotator/internal/wait"
)

// journal writes the checkpoint, and with each write renews its lease.
type journal struct {
	store   store.Store
	url     string
	leaseID string
	lose    context.CancelCauseFunc // stops the run

	// turn is a lock on state, version and writes. It is held across a write, and a
	// goroutine that waited for a sync.Mutex would stop testing/synctest's clock.
	turn    chan struct{}
	state   *checkpoint
	version string
	writes  int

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
		if decided, is := errors.AsType[*fault.Error](j.rewrite(ctx)); is {
			j.lose(decided)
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
	err := fault.Failed.Errorf("stopped, because the lease could not be renewed for %v: %w", age.Round(time.Second), cause).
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

// save stores a change, and makes it in memory only once that has succeeded.
// The change gets a copy of the state, and must edit nothing else.
func (j *journal) save(ctx context.Context, change func(*checkpoint)) error {
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	draft, err := j.state.clone()
	if err != nil {
		return err
	}
	change(draft)
	if err := j.write(ctx, draft); err != nil {
		return err
	}
	j.state.adopt(draft)
	return nil
}

// rewrite stores the state as it is, and leaves memory alone: others read it meanwhile.
func (j *journal) rewrite(ctx context.Context) error {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	return j.write(ctx, j.state)
}

func (j *journal) write(ctx context.Context, state *checkpoint) error {
	err := j.put(ctx, *state)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	object, err := timelyStore{j.store, j}.Get(ctx, j.url)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// The other write may be an earlier one of this run, whose reply was lost.
	var other struct{ Lease lease }
	if json.Unmarshal(object.Data, &other) == nil && other.Lease.ID == j.leaseID {
		j.version = object.Version
		return j.put(ctx, *state)
	}
	lost := fault.Locked.Errorf("stopped, because another run took the lease or the checkpoint was changed").WithHint("see `rotator status`")
	j.renewedAt.Store(&time.Time{}) // so that every later check fails
	j.lose(lost)
	return lost
}

func (j *journal) put(ctx context.Context, state checkpoint) error {
	if state.Lease != nil {
		j.writes++
		state.Lease = &lease{Holder: state.Lease.Holder, ID: state.Lease.ID, Writes: j.writes}
	}
	data, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("encoding the checkpoint: %w", err)
	}
	began := time.Now()
	version, err := store.Write(ctx, timelyStore{j.store, j}, j.url, data, j.version)
	if err != nil {
		return err
	}
	j.version = version
	j.renewedAt.Store(&began)
	j.lastError.Store(nil)
	return nil
}

// clone copies all that the store would keep.
func (c *checkpoint) clone() (*checkpoint, error) {
	rest := *c
	rest.Baseline = nil // it is large, and never changed in place
	data, err := json.Marshal(rest)
	if err != nil {
		return nil, fmt.Errorf("encoding the checkpoint: %w", err)
	}
	cloned := &checkpoint{Baseline: c.Baseline}
	return cloned, json.Unmarshal(data, cloned)
}

// adopt assigns only the fields that differ, because other goroutines read the rest without a lock.
func (c *checkpoint) adopt(draft *checkpoint) {
	live, drafted := reflect.ValueOf(c).Elem(), reflect.ValueOf(draft).Elem()
	for i := range live.NumField() {
		if field := live.Field(i); field.CanSet() && !reflect.DeepEqual(field.Interface(), drafted.Field(i).Interface()) {
			field.Set(drafted.Field(i))
		}
	}
}

// timelyStore gives up on a request that stalls, so that another try fits into the lease.
type timelyStore struct {
	store.Store
	journal *journal
}

func (s timelyStore) Get(ctx context.Context, url string) (object store.Object, err error) {
	err = s.journal.request(ctx, "a read", func(ctx context.Context) error {
		object, err = s.Store.Get(ctx, url)
		return err
	})
	return object, err
}

func (s timelyStore) Put(ctx context.Context, url string, data []byte, version string) (next string, err error) {
	err = s.journal.request(ctx, "a write", func(ctx context.Context) error {
		next, err = s.Store.Put(ctx, url, data, version)
		return err
	})
	return next, err
}

// request makes one try, and keeps its failure for check to name.
func (j *journal) request(ctx context.Context, what string, send func(context.Context) error) error {
	if err := j.check(); err != nil {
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
		j.lastError.Store(&err)
	}
	return err
}
