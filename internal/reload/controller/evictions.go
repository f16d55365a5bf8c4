package controller

import (
	"context"
	"sync"
	"time"

	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
	"rotator/internal/wait"
)

// evictionRetry is the pause after a round of evictions has failed.
const evictionRetry = 10 * time.Second

// evictions runs rounds of evictions, which take too long for a worker to wait on.
type evictions struct {
	evictor  workload.Evictor
	patience time.Duration
	wake     func(workload.ID)

	mutex  sync.Mutex
	rounds map[workload.ID]*round
}

type round struct {
	since    time.Time // tells deliveries apart
	cancel   context.CancelFunc
	progress workload.Progress
}

// follow starts the delivery's round unless it has begun, and says how far it is.
func (e *evictions) follow(ctx context.Context, w workload.Workload, delivery record.Delivery) workload.Progress {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if current := e.rounds[w.ID]; current != nil {
		if current.since.Equal(delivery.Since) {
			return current.progress
		}
		current.cancel()
	}
	ctx, cancel := context.WithCancel(ctx) // a reconcile's context lasts as long as the leadership
	started := &round{since: delivery.Since, cancel: cancel}
	e.rounds[w.ID] = started
	go e.run(ctx, w, delivery, started)
	return workload.Progress{}
}

func (e *evictions) run(ctx context.Context, w workload.Workload, delivery record.Delivery, r *round) {
	for {
		err := e.evictor.Replace(ctx, w, delivery.EvictsUntil, e.patience)
		if ctx.Err() != nil {
			return
		}
		e.mutex.Lock()
		r.progress.Done = err == nil
		if err != nil {
			r.progress.Stuck = err.Error()
		}
		e.mutex.Unlock()
		e.wake(w.ID)
		if err == nil || wait.Sleep(ctx, evictionRetry) != nil {
			return
		}
	}
}

func (e *evictions) stop(id workload.ID) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if current := e.rounds[id]; current != nil {
		current.cancel()
		delete(e.rounds, id)
	}
}
