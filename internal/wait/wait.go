// Package wait holds the two ways in which rotator waits: for a time, and for
// a condition that says what it is still waiting for.
package wait

import (
	"cmp"
	"context"
	"errors"
	"time"

	"rotator/internal/fault"
)

// Settle gathers a burst of changes into one look, which keeps the work
// proportional to time rather than to the number of events.
const Settle = 100 * time.Millisecond

// slowestRetry is how far looks that keep failing back off.
const slowestRetry = 5 * time.Second

// Sleep waits for d, or returns the reason why ctx ended.
func Sleep(ctx context.Context, d time.Duration) error {
	return sleep(ctx, d, nil)
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// State is what one look at a condition found.
type State struct {
	For      string        // what is awaited; "" when the condition holds
	Hint     string        // what to do if it never comes
	Advanced bool          // something moved, so patience starts again
	Within   time.Duration // if set, the next look comes no later
	After    time.Duration // if set, the next look comes no sooner, whatever Within says
	Until    time.Time     // set for a wait that the operator asked for: when it ends
}

// Loop looks at a condition until it holds.
type Loop struct {
	Every    time.Duration          // the longest time between two looks
	Patience time.Duration          // how long nothing may advance
	Changed  func() <-chan struct{} // optional: closed when an earlier look is worthwhile
	Report   func(waitingFor string)
	Rest     Rest // optional: hears of a wait on purpose in place of Report
}

// Rest hears what a run waits for on purpose, and until when.
type Rest func(waitingFor string, until time.Time)

// Tell reports what is awaited.
func (l Loop) Tell(state State) {
	switch {
	case l.Rest != nil && !state.Until.IsZero():
		l.Rest(state.For, state.Until)
	case l.Report != nil:
		l.Report(state.For)
	}
}

// Until returns nil once look finds nothing to wait for. It rides out errors,
// except those that carry an exit code, which are decisions.
func (l Loop) Until(ctx context.Context, look func(context.Context) (State, error)) error {
	if l.Report != nil {
		defer l.Report("")
	}
	deadline := time.Now().Add(l.Patience)
	var backOff time.Duration
	for {
		var changed <-chan struct{}
		if l.Changed != nil {
			changed = l.Changed()
		}
		state, err := look(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if _, decided := errors.AsType[*fault.Error](err); decided {
			return err
		}
		if err != nil {
			state.For, state.Until = "an error to clear: "+err.Error(), time.Time{}
			backOff = min(max(Settle, 2*backOff), slowestRetry)
		} else {
			backOff = 0
		}
		switch {
		case state.For == "":
			return nil
		case state.Advanced:
			deadline = time.Now().Add(l.Patience)
		case !time.Now().Before(deadline):
			return gaveUp(l.Patience, state)
		}
		l.Tell(state)
		settle := max(Settle, state.After)
		if err := Sleep(ctx, max(settle, backOff)); err != nil {
			return err
		}
		if err := sleep(ctx, min(l.Every, cmp.Or(state.Within, l.Every))-settle, changed); err != nil {
			return err
		}
	}
}

func gaveUp(patience time.Duration, state State) error {
	if state.Hint == "" {
		state.Hint = "mend that"
	}
	return fault.Failed.Errorf("gave up after %v of waiting for %s", patience, state.For).
		WithHint("%s, then run the same command again", state.Hint)
}
