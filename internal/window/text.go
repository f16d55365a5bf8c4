package window

import (
	"fmt"
	"strings"
	"time"

	"rotator/internal/text"
)

// String is one spelling for all the ways in which a window can be typed. Parse reads it.
func (w Window) String() string {
	var days []string
	for day, opens := range w.days {
		if opens {
			days = append(days, time.Weekday(day).String()[:3])
		}
	}
	closes := w.closes
	if closes > text.Day {
		closes -= text.Day
	}
	clock := func(since time.Duration) string {
		return fmt.Sprintf("%02d:%02d", since/time.Hour, since%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%s %s-%s %s", strings.Join(days, ","), clock(w.opens), clock(closes), w.zone)
}
