package progress

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatCountsAsAnAdvance(t *testing.T) {
	for name, c := range map[string]struct {
		before, then func(*Tracker)
		advances     bool
	}{
		"a step":               {nil, func(r *Tracker) { r.Step("roll the nodes") }, true},
		"one more node":        {nil, func(r *Tracker) { r.Count("nodes", 2, 9) }, true},
		"the same count":       {nil, func(r *Tracker) { r.Count("nodes", 1, 9) }, false},
		"more to do":           {nil, func(r *Tracker) { r.Count("nodes", 1, 10) }, false},
		"something was done":   {nil, func(r *Tracker) { r.Info("terminated i-1") }, true},
		"a warning":            {nil, func(r *Tracker) { r.Warn("trying again") }, false},
		"another thing awaits": {func(r *Tracker) { r.Waiting("a") }, func(r *Tracker) { r.Waiting("b") }, false},
		"the end of a rest":    {func(r *Tracker) { Rest(r, "the window", time.Time{}) }, func(r *Tracker) { r.Waiting("a node") }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			display := New(io.Discard, Plain, "")
			defer display.Close()
			tracker := Track(display)
			tracker.Count("nodes", 1, 9)
			if c.before != nil {
				c.before(tracker)
			}
			time.Sleep(time.Minute)
			c.then(tracker)
			if now := tracker.Activity(); now.AdvancedAt.Equal(time.Now()) != c.advances || now.OnPurpose {
				t.Errorf("%s: %+v", name, now)
			}
		})
	}
}
