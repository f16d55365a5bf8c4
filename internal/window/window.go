// Package window reads maintenance windows, and says when something fits into one. It reads no clock.
package window

import (
	"slices"
	"time"

	"rotator/internal/text"
)

// horizon holds every weekly window twice, so that one which a change of clock shortens or skips is seen whole as well.
const horizon = 16 * text.Day

// Window is open while the clocks of its zone show a time within it, whatever a change of clock does to its length.
type Window struct {
	days          [7]bool       // on which it opens
	opens, closes time.Duration // since that day's midnight
	zone          *time.Location
}

// Set is open while any of its windows is. An empty one is always open.
type Set []Window

// Span is a stretch of time without its end. Its times are in the zone of the window that they come from.
type Span struct{ From, To time.Time }

// Length is how long it lasts.
func (s Span) Length() time.Duration { return s.To.Sub(s.From) }

// Next returns the first stretch, from now on, in which something that takes this long can begin and end.
// Windows that touch or overlap count as one. It reports false if none is long enough.
func (s Set) Next(now time.Time, takes time.Duration) (Span, bool) {
	for _, open := range s.spans(now) {
		if open.Length() >= min(takes, horizon) {
			return open, true
		}
	}
	return Span{}, false
}

// Longest is the most time that the windows offer at a stretch.
func (s Set) Longest(now time.Time) (longest time.Duration) {
	for _, open := range s.spans(now) {
		longest = max(longest, open.Length())
	}
	return longest
}

// spans lists, in order, when the set is open between now and the horizon.
func (s Set) spans(now time.Time) []Span {
	ahead := Span{now, now.Add(horizon)}
	if len(s) == 0 {
		return []Span{ahead}
	}
	var all, merged []Span
	for _, w := range s {
		all = append(all, w.spans(ahead)...)
	}
	slices.SortFunc(all, func(a, b Span) int { return a.From.Compare(b.From) })
	for _, open := range all {
		if last := len(merged) - 1; last < 0 || open.From.After(merged[last].To) {
			merged = append(merged, open)
		} else if open.To.After(merged[last].To) {
			merged[last].To = open.To
		}
	}
	return merged
}

// spans works through the stretches between changes of clock, within each of which a day has 24 hours.
func (w Window) spans(within Span) (spans []Span) {
	for from := within.From.In(w.zone); from.Before(within.To); {
		_, to := from.ZoneBounds()
		if !to.After(from) || to.After(within.To) {
			to = within.To.In(w.zone)
		}
		year, month, day := from.Date()
		yesterday := time.Date(year, month, day-1, 0, 0, 0, 0, time.FixedZone(from.Zone()))
		for midnight := yesterday; midnight.Before(to); midnight = midnight.Add(text.Day) {
			opens := slices.MaxFunc([]time.Time{midnight.Add(w.opens), from}, time.Time.Compare)
			closes := slices.MinFunc([]time.Time{midnight.Add(w.closes), to}, time.Time.Compare)
			if w.days[midnight.Weekday()] && opens.Before(closes) {
				spans = append(spans, Span{opens.In(w.zone), closes.In(w.zone)})
			}
		}
		from = to
	}
	return spans
}

// Moment words a time at which something opens or closes, in its own zone.
func Moment(at time.Time) string {
	if at.Second() != 0 {
		return at.Format("Mon 2006-01-02 15:04:05 MST")
	}
	return at.Format("Mon 2006-01-02 15:04 MST")
}
