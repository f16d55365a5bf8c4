package credential

import (
	"testing"
	"time"
)

func TestWhenALaunchIsNoLongerTooEarly(t *testing.T) {
	written, own := time.Unix(1000, 0), time.Unix(5000, 0)
	for name, c := range map[string]struct {
		seenAt, store time.Time
		wait          time.Duration
	}{
		"in the second of the write":           {time.Time{}, written, time.Second},
		"the store's next second has begun":    {own.Add(-300 * time.Millisecond), written.Add(time.Second), 0},
		"the write was seen a while ago":       {own.Add(-700 * time.Millisecond), written, 300 * time.Millisecond},
		"the write was made by an earlier run": {time.Time{}, written.Add(time.Minute), -59 * time.Second},
		"the store's clock has gone back":      {time.Time{}, written.Add(-time.Hour), time.Second},
	} {
		if got := (Cutoff{At: written, SeenAt: c.seenAt}).EndsBy(c.store, own).Sub(own); got != c.wait {
			t.Errorf("%s: in %v, want %v", name, got, c.wait)
		}
	}
}
