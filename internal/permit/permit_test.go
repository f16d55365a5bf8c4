package permit

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/window"
)

func TestRules(t *testing.T) {
	nights, err := window.Parse("01:00-05:00 Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	const never = math.MaxInt64
	at := func(hour int) time.Time { return time.Date(2027, 1, 4, hour, 0, 0, 0, time.UTC) } // the window is from 0 to 4
	windows, pause := window.Set{nights}, fault.Paused.Errorf("paused by someone")
	for name, c := range map[string]struct {
		rules      Rules
		now        int
		takes      time.Duration
		soaksUntil int
		until      int
		stop       fault.Kind
		says       string
	}{
		"no rules":                   {rules: Rules{Left: never}, now: 12, takes: 1000 * time.Hour},
		"inside a window":            {rules: Rules{Windows: windows, Left: never}, now: 3, takes: time.Hour},
		"a timeout alone never asks": {rules: Rules{Left: -time.Second}, now: 3, takes: time.Hour},
		"outside":                    {rules: Rules{Windows: windows, Left: never}, now: 12, until: 24, says: "opens on Tue 2027-01-05 01:00 CET, to replace a master"},
		"too late":                   {rules: Rules{Windows: windows, Left: never}, now: 3, takes: 61 * time.Minute, until: 24, says: "closes too soon for the 1h1m"},
		"too long":                   {rules: Rules{Windows: windows, Left: never}, takes: 5 * time.Hour, stop: fault.Refused, says: "the longest lasts 4h"},
		"opens before the timeout":   {rules: Rules{Windows: windows, Left: 2 * time.Hour}, now: 23, until: 24},
		"opens after the timeout":    {rules: Rules{Windows: windows, Left: time.Hour}, now: 22, stop: fault.Paused, says: "--timeout comes before the window"},
		"a pause in a window":        {rules: Rules{Windows: windows, Left: never, Pause: pause}, now: 1, stop: fault.Paused, says: "someone"},
		"a pause ends a wait":        {rules: Rules{Windows: windows, Left: never, Pause: pause}, now: 12, stop: fault.Paused, says: "someone"},
		"soaking":                    {rules: Rules{Left: never}, now: 1, soaksUntil: 9, until: 9, says: "the end of the soak on Mon 2027-01-04 09:00 UTC"},
		"soaked":                     {rules: Rules{Left: never}, now: 9, soaksUntil: 9},
		"a soak, then a window":      {rules: Rules{Windows: windows, Left: never}, now: 1, soaksUntil: 9, until: 24, says: "the window"},
		"a soak past the timeout":    {rules: Rules{Left: time.Hour}, now: 1, soaksUntil: 9, stop: fault.Paused, says: "the end of the soak"},
	} {
		got := c.rules.Answer(Disruption{Kind: ReplaceMaster, Takes: c.takes, SoaksUntil: at(c.soaksUntil)}, at(c.now))
		said := got.NotNow
		if got.Stop != nil {
			said = got.Stop.Error()
		}
		waits := got.NotNow != "" && got.Until.Equal(at(c.until))
		if got.Go() != (c.until == 0 && c.stop == "") || waits != (c.until != 0) || c.stop != "" && fault.KindOf(got.Stop) != c.stop || !strings.Contains(said, c.says) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAwait(t *testing.T) {
	stop := errors.New("stop")
	for name, then := range map[string]error{"goes on": nil, "stops": stop} {
		synctest.Test(t, func(t *testing.T) {
			opens := time.Now().Add(time.Hour)
			ask := Func(func(Disruption) Answer {
				if time.Now().Before(opens) {
					return Answer{NotNow: "the window", Until: opens}
				}
				return Answer{Stop: then}
			})
			var heard []string
			err := ask.Await(t.Context(), Disruption{}, func(reason string, _ time.Time) { heard = append(heard, reason) })
			if late := time.Since(opens); !errors.Is(err, then) || late < 0 || late > askEvery || !slices.Equal(slices.Compact(heard), []string{"the window", ""}) {
				t.Errorf("%s: %v late, with %v", name, late, err)
			}
			if then != nil && fault.KindOf(err) != fault.Paused {
				t.Errorf("a stop without a kind is %s", fault.KindOf(err))
			}
		})
	}
}

func TestAwaitEndsWithItsContextAndNeedsNoFunc(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	closed := Func(func(Disruption) Answer { return Answer{NotNow: "the window"} })
	if err := closed.Await(ctx, Disruption{}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := Func(nil).Await(t.Context(), Disruption{}, nil); err != nil {
		t.Errorf("got %v", err)
	}
}

func TestRecentGoesByTheSlowestOfTheLastFew(t *testing.T) {
	var recent Recent
	if got := recent.Or(time.Minute); got != time.Minute {
		t.Errorf("with nothing seen: %v", got)
	}
	recent.Add(time.Hour)
	for range len(recent.took) {
		if got := recent.Or(time.Minute); got != time.Hour {
			t.Errorf("forgot the slowest too soon: %v", got)
		}
		recent.Add(time.Second)
	}
	if got := recent.Or(time.Minute); got != time.Second {
		t.Errorf("in the end: %v", got)
	}
}
