package progress

import (
	"strings"
	"sync"
	"time"
)

// Rester is a Reporter that can tell a wait on purpose from a delay.
type Rester interface {
	Resting(reason string, until time.Time)
}

// Rest is Waiting for what the operator asked for, such as a window. Such a run is not idle.
// Until is zero if the end is unknown. The next Waiting, Step or Phase ends the rest.
func Rest(reporter Reporter, reason string, until time.Time) {
	if rester, can := reporter.(Rester); can {
		rester.Resting(reason, until)
	} else {
		reporter.Waiting(reason)
	}
}

// Activity is what a run is doing.
type Activity struct {
	Phase, Step string
	// Done of Total masters, nodes or pods, which Of names.
	Of          string
	Done, Total int

	WaitingFor   string
	WaitingSince time.Time
	OnPurpose    bool
	Until        time.Time // the end of a wait on purpose, if that is known

	AdvancedAt time.Time
}

// Tracker passes a run's progress on, and remembers where it stands.
type Tracker struct {
	Reporter

	mu  sync.Mutex
	now Activity
}

// Track begins with an advance.
func Track(reporter Reporter) *Tracker {
	return &Tracker{Reporter: reporter, now: Activity{AdvancedAt: time.Now()}}
}

// Activity returns what the run is doing now.
func (t *Tracker) Activity() Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.now
}

func (t *Tracker) change(edit func(now *Activity)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(&t.now)
}

// Phase implements Reporter.
func (t *Tracker) Phase(name string) {
	t.change(func(now *Activity) { *now = Activity{Phase: name, AdvancedAt: time.Now()} })
	t.Reporter.Phase(name)
}

// Step implements Reporter.
func (t *Tracker) Step(text string) {
	t.change(func(now *Activity) { *now = Activity{Phase: now.Phase, Step: text, AdvancedAt: time.Now()} })
	t.Reporter.Step(text)
}

// Count implements Reporter.
func (t *Tracker) Count(noun string, done, total int) {
	t.change(func(now *Activity) {
		if noun != now.Of || done > now.Done {
			now.AdvancedAt = time.Now()
		}
		now.Of, now.Done, now.Total = noun, done, total
	})
	t.Reporter.Count(noun, done, total)
}

// Info implements Reporter.
func (t *Tracker) Info(message string) {
	t.change(func(now *Activity) { now.AdvancedAt = time.Now() })
	t.Reporter.Info(message)
}

// Waiting implements Reporter.
func (t *Tracker) Waiting(reason string) {
	t.change(func(now *Activity) { now.wait(reason, false, time.Time{}) })
	t.Reporter.Waiting(reason)
}

// Resting implements Rester.
func (t *Tracker) Resting(reason string, until time.Time) {
	t.change(func(now *Activity) { now.wait(reason, reason != "", until) })
	Rest(t.Reporter, reason, until)
}

func (a *Activity) wait(reason string, onPurpose bool, until time.Time) {
	// The time spent resting must not count as idle afterwards.
	if a.OnPurpose && !onPurpose {
		a.AdvancedAt = time.Now()
	}
	switch {
	case reason == "":
		a.WaitingSince = time.Time{}
	case a.WaitingFor == "" || onPurpose != a.OnPurpose: // a wait goes on while its reason is reworded
		a.WaitingSince = time.Now()
	}
	a.WaitingFor, a.OnPurpose, a.Until = strings.TrimPrefix(reason, "waiting for "), onPurpose, until
}
