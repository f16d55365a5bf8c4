package permit

import (
	"fmt"
	"time"

	"rotator/internal/fault"
	"rotator/internal/text"
	"rotator/internal/window"
)

// Rules are what the operator has said about when a run may disrupt.
type Rules struct {
	Windows window.Set
	// Left is the time until --timeout.
	Left time.Duration
	// Pause is the error with which to stop for `rotator pause`, or nil.
	Pause error
}

// Answer decides about a disruption at a safe point. A wait that would outlast the timeout ends the run at once.
func (r Rules) Answer(d Disruption, now time.Time) Answer {
	if r.Pause != nil {
		return Answer{Stop: r.Pause}
	}
	earliest := now
	if d.SoaksUntil.After(now) {
		earliest = d.SoaksUntil
	}
	open, fits := r.Windows.Next(earliest, d.Takes)
	if !fits {
		return Answer{Stop: fault.Refused.Errorf("no --window is long enough to %s: that takes about %s, and the longest lasts %s", d.Kind, text.Span(d.Takes), text.Span(r.Windows.Longest(earliest))).
			WithHint("widen the window; if machines boot faster than rotator assumes, say so with --boot-time")}
	}
	if !open.From.After(now) {
		return Answer{}
	}
	awaited := fmt.Sprintf("the window that opens on %s, to %s", window.Moment(open.From), d.Kind)
	if open.From.Equal(earliest) {
		awaited = fmt.Sprintf("the end of the soak on %s, to %s", window.Moment(earliest.UTC()), d.Kind)
	} else if present, _ := r.Windows.Next(now, 0); present.From.Equal(now) && earliest.Equal(now) {
		awaited += fmt.Sprintf(", since the present one closes too soon for the %s that this takes", text.Span(d.Takes))
	}
	if open.From.Sub(now) >= r.Left {
		return Answer{Stop: fault.Paused.Errorf("paused, because --timeout comes before %s", awaited).WithHint("run the same command again then")}
	}
	return Answer{NotNow: awaited, Until: open.From}
}
