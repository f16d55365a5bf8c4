package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestHowLongChangesGather(t *testing.T) {
	const period = 5 * time.Second
	for name, test := range map[string]struct {
		editsAt []time.Duration // in seconds, as is the rest
		deleted bool
		lookAt  time.Duration
		want    time.Duration
	}{
		"one edit":             {editsAt: []time.Duration{0}, lookAt: 2, want: 3},
		"quiet since":          {editsAt: []time.Duration{0}, lookAt: 9, want: 0},
		"another edit":         {editsAt: []time.Duration{0, 4}, lookAt: 5, want: 4},
		"a stream of edits":    {editsAt: []time.Duration{0, 4, 8, 12}, lookAt: 13, want: 2},
		"a deletion, for once": {editsAt: []time.Duration{0}, deleted: true, lookAt: 6, want: 4},
	} {
		m, plan := &memory{}, planOf("secret/a")
		plan.Policy.Debounce = period
		if test.deleted {
			plan.Objects = secrets{}
		}
		for _, at := range test.editsAt {
			plan.Now, plan.Fingerprint = epoch.Add(at*time.Second), fmt.Sprint(at)
			m.debounce(plan)
		}
		plan.Now = epoch.Add(test.lookAt * time.Second)
		if got := m.debounce(plan); got != test.want*time.Second {
			t.Errorf("%s: %v", name, got)
		}
		if m.endDebounce(); m.debounce(plan) < period {
			t.Errorf("%s: the next change got no wait of its own", name)
		}
	}
}

func TestFailuresAreTriedLessAndLessOften(t *testing.T) {
	m := &memory{}
	var pauses []time.Duration
	for range 20 {
		m.backOff(epoch)
		pauses = append(pauses, m.retryAt.Sub(epoch))
	}
	if pauses[0] != firstPause || pauses[1] != 2*firstPause || pauses[19] != maxPause || !slices.IsSorted(pauses) {
		t.Error(pauses)
	}
}
