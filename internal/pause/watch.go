package pause

import (
	"context"
	"sync"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
	"rotator/internal/wait"
)

const (
	// readEvery is how soon a run notices a pause. It bounds each read too.
	readEvery = 5 * time.Second
	// readingServes is how long a run goes on while it cannot read whether it is paused.
	readingServes = time.Minute
)

// Watcher answers from memory whether there is a pause.
type Watcher struct {
	Store store.Store
	URL   string

	mu      sync.Mutex
	state   State
	askedAt time.Time // when the read began that gave the state
	failure error     // of the latest read
}

// Refresh reads the state now.
func (w *Watcher) Refresh(ctx context.Context) error {
	began := time.Now()
	state, err := Read(ctx, w.Store, w.URL)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure = err; err == nil && !began.Before(w.askedAt) {
		w.state, w.askedAt = state, began
	}
	return err
}

// Watch keeps refreshing until it is stopped.
func (w *Watcher) Watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for wait.Sleep(ctx, readEvery) == nil {
			brief, cancel := context.WithTimeout(ctx, readEvery)
			_ = w.Refresh(brief) // Latest reports a failure that lasts
			cancel()
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// Latest returns the state as last read, and an error if it has been unreadable for too long.
func (w *Watcher) Latest() (State, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil && time.Since(w.askedAt) > readingServes {
		return w.state, fault.Failed.Errorf("cannot tell whether a pause was asked for: %w", w.failure).
			WithHint("check that you may read %s, then run the same command again", w.URL)
	}
	return w.state, nil
}
