package permit

import (
	"slices"
	"time"
)

// Recent remembers how long something took the last few times. Its zero value has seen nothing.
type Recent struct {
	took [8]time.Duration
	seen int
}

// Add notes one more.
func (r *Recent) Add(took time.Duration) {
	r.took[r.seen%len(r.took)] = took
	r.seen++
}

// Or returns the slowest of them, or the guess if there is none. Half of all disruptions would outlast the mean.
func (r *Recent) Or(guess time.Duration) time.Duration {
	if r.seen == 0 {
		return guess
	}
	return slices.Max(r.took[:])
}

// Usual is their median, or zero if there is none.
func (r *Recent) Usual() time.Duration {
	if r.seen == 0 {
		return 0
	}
	took := slices.Sorted(slices.Values(r.took[:min(r.seen, len(r.took))]))
	return took[len(took)/2]
}
