package wait

import (
	"context"
	"math"
	"sync"
	"time"
)

// Timeout ends a context after a time, but not while it is held. A nil one never does.
type Timeout struct {
	at    time.Time
	cause error
	end   context.CancelCauseFunc

	mu      sync.Mutex
	heldFor string
	due     bool
	overrun func(reason string)
}

// WithTimeout returns a context that ends with this cause.
func WithTimeout(parent context.Context, after time.Duration, cause error) (context.Context, *Timeout, func()) {
	ctx, end := context.WithCancelCause(parent)
	t := &Timeout{at: time.Now().Add(after), cause: cause, end: end}
	timer := time.AfterFunc(after, t.expire)
	return ctx, t, func() {
		timer.Stop()
		end(nil)
	}
}

func (t *Timeout) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.due = true
	if t.heldFor == "" {
		t.end(t.cause)
	} else if t.overrun != nil {
		t.overrun(t.heldFor)
	}
}

// OnOverrun has tell hear the reason for a hold that outlasts the time.
func (t *Timeout) OnOverrun(tell func(reason string)) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.overrun = tell
	}
}

// Hold keeps the context alive for this reason. With "" it lets go.
func (t *Timeout) Hold(reason string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heldFor = reason; t.due && reason == "" {
		t.end(t.cause)
	}
}

// Left is the time until it is due.
func (t *Timeout) Left() time.Duration {
	if t == nil {
		return math.MaxInt64
	}
	return time.Until(t.at)
}
