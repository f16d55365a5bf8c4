// Package journal is the checkpoint's one writer. Each write is conditional, and renews the lease.
package journal

import (
	"context"
	"errors"
	"sync/atomic"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/store"
)

// Journal holds a cluster's checkpoint. Until it has the lease, a change is made in memory alone.
type Journal struct {
	store   store.Store
	cluster *kops.Cluster
	read    Stored
	state   atomic.Pointer[checkpoint.State]
	held    atomic.Pointer[lease]
	stamp   func(*checkpoint.Run)

	// turn is a lock on changes. It is held across a write, and a
	// goroutine that waited for a sync.Mutex would stop testing/synctest's clock.
	turn chan struct{}
}

// Stored is the checkpoint as it was read. Its State is nil if there is none.
type Stored struct {
	State *checkpoint.State
	store.Object
}

// Open reads a cluster's checkpoint.
func Open(ctx context.Context, objects store.Store, cluster *kops.Cluster) (*Journal, error) {
	j := &Journal{store: objects, cluster: cluster, turn: make(chan struct{}, 1)}
	var err error
	if j.read, err = j.readStored(ctx); err != nil {
		return nil, err
	}
	j.state.Store(j.read.State)
	return j, nil
}

// Of holds the checkpoint of an earlier rotation, which can only be looked at.
func Of(earlier *checkpoint.State) *Journal {
	j := &Journal{turn: make(chan struct{}, 1)}
	j.state.Store(earlier)
	return j
}

// Folder is below a cluster's configBase, where an unknown file does not make `kops delete cluster` refuse.
const Folder = "backups/rotator"

func (j *Journal) url() string { return j.cluster.URL(Folder, "checkpoint.json") }

func (j *Journal) readStored(ctx context.Context) (Stored, error) {
	object, err := j.store.Get(ctx, j.url())
	if errors.Is(err, store.ErrNotFound) {
		return Stored{}, nil
	}
	if err != nil {
		return Stored{}, err
	}
	state, err := checkpoint.Parse(object.Data, j.cluster.Name)
	if _, newer := errors.AsType[checkpoint.NewerError](err); newer {
		return Stored{}, fault.Refused.Errorf("the checkpoint %s %w", j.url(), err).WithHint("use the newer rotator that wrote it")
	}
	if err != nil {
		return Stored{}, fault.Refused.Errorf("the checkpoint %s is damaged: %w", j.url(), err).
			WithHint("restore an earlier version of it; failing that, move it away and start a new rotation, which takes every trusted key as old")
	}
	return Stored{state, object}, nil
}

// Stored is the checkpoint as Open found it.
func (j *Journal) Stored() Stored { return j.read }

// State is the checkpoint as it stands, or nil. It never changes: after an edit, ask again.
func (j *Journal) State() *checkpoint.State { return j.state.Load() }

// Propose replaces the state in memory, before the lease is taken.
func (j *Journal) Propose(state *checkpoint.State) { j.state.Store(state) }

// Edit changes the state in memory. The next save or renewal stores it.
func (j *Journal) Edit(change func(*checkpoint.State)) {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	j.state.Store(j.State().With(change))
}

// Save stores a change, and makes it in memory only once that has succeeded.
func (j *Journal) Save(ctx context.Context, change func(*checkpoint.State)) error {
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	next := j.State().With(change)
	if held := j.held.Load(); held != nil {
		next = j.stamped(next)
		if err := held.write(ctx, next); err != nil {
			return err
		}
	}
	j.state.Store(next)
	return nil
}

// StampWith lets each write, a renewal too, bring the latest run's record up to date. It comes before Acquire.
func (j *Journal) StampWith(stamp func(*checkpoint.Run)) { j.stamp = stamp }

func (j *Journal) stamped(state *checkpoint.State) *checkpoint.State {
	if j.stamp == nil {
		return state
	}
	return state.With(func(state *checkpoint.State) { state.EditRun(j.stamp) })
}

// TryConditions comes before a run's first write. It may return store.ErrUnconditional.
func (j *Journal) TryConditions(ctx context.Context) error {
	return store.TryConditions(ctx, j.store, j.cluster.URL(Folder, "conditions.txt"))
}

// KeepHistory saves the previous rotation's audit record before its checkpoint is replaced.
func (j *Journal) KeepHistory(ctx context.Context) error {
	if j.read.State == nil {
		return nil
	}
	url := j.cluster.URL(Folder, "history", j.read.State.ID+".json")
	if _, err := store.Write(ctx, j.store, url, j.read.Data, store.Absent); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}
