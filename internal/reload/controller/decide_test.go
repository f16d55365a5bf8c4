package controller

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/consumers"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

func TestWhatHoldsAChangeBack(t *testing.T) {
	for name, test := range map[string]struct {
		changed, missing []string
		stopped          bool
		want             string
	}{
		"a change":                     {changed: []string{"secret/a"}},
		"a lost object, and no change": {missing: []string{"secret/b"}},
		"a lost object":                {changed: []string{"secret/a"}, missing: []string{"secret/b"}, want: "Held"},
		"a fight over the template":    {changed: []string{"secret/a"}, missing: []string{"secret/b"}, stopped: true, want: "Reverted"},
	} {
		plan := planOf(test.changed...)
		plan.Missing, plan.Stopped = test.missing, test.stopped
		if problem, blocked := obstacle(plan); problem.reason != test.want || blocked != (test.want != "") {
			t.Errorf("%s: %+v, %t", name, problem, blocked)
		}
	}
}

func TestHowADeliveryStands(t *testing.T) {
	const timeout = 15 * time.Minute
	done, paused := workload.Progress{Done: true}, workload.Progress{Stuck: "it is paused"}
	for name, test := range map[string]struct {
		delivery    record.Delivery
		progress    workload.Progress
		age         time.Duration
		state, news string
		took, again time.Duration
	}{
		"under way":                   {age: time.Minute, state: "open", again: 14 * time.Minute},
		"done":                        {progress: done, age: time.Minute, state: "ended", news: "Delivered", took: time.Minute},
		"done after its time":         {progress: done, age: time.Hour, state: "ended", news: "Delivered", took: time.Hour},
		"begun by a clock ahead":      {progress: done, age: -time.Minute, state: "ended", news: "Delivered", took: 1},
		"out of time":                 {age: timeout, state: "stalled", news: "Stalled"},
		"paused":                      {progress: paused, state: "stalled", news: "Stalled"},
		"stalled before":              {delivery: record.Delivery{Stalled: true}, progress: paused, age: timeout, state: "stalled"},
		"stalled, and done after all": {delivery: record.Delivery{Stalled: true}, progress: done, age: time.Hour, state: "ended", news: "Delivered", took: time.Hour},
		"a long round of evictions":   {delivery: record.Delivery{Evicts: true}, age: timeout, state: "open"},
	} {
		test.delivery.Since = epoch
		got, state := standingOf(test.delivery, test.progress, epoch.Add(test.age), timeout), "ended"
		if got.delivery != nil {
			state = map[bool]string{false: "open", true: "stalled"}[got.delivery.Stalled]
		}
		if state != test.state || reasons(got.news) != test.news || got.took != test.took || got.again != test.again {
			t.Errorf("%s: it is %s, %+v", name, state, got)
		}
	}
}

func TestTheVerdictOnATrial(t *testing.T) {
	a, b := []string{"secret/a"}, []string{"secret/b"}
	for name, test := range map[string]struct {
		inTrial, changed []string
		delivers, scaled bool
		release          string
		seen             trialNews
		stillOf, proved  []string
		newID            bool
		news             string
	}{
		"no trial":                      {seen: trialNews{ended: true}},
		"it begins":                     {changed: a, delivers: true, seen: trialNews{trying: a}, stillOf: a, newID: true},
		"it is yet to be delivered":     {changed: a, seen: trialNews{trying: a}},
		"it goes on":                    {inTrial: a, stillOf: a},
		"another value joins":           {inTrial: a, changed: b, delivers: true, seen: trialNews{trying: b}, stillOf: slices.Concat(a, b), newID: true},
		"a proved value replaces it":    {inTrial: a, changed: a, delivers: true},
		"it passes":                     {inTrial: a, seen: trialNews{ended: true}, proved: a},
		"it passes with an older value": {inTrial: a, changed: a, seen: trialNews{ended: true}},
		"its own rollout brought it":    {inTrial: a, changed: a, seen: trialNews{rode: true}, proved: a},
		"it was scaled to nothing":      {inTrial: a, scaled: true, seen: trialNews{ended: true}, stillOf: a},
		"it is released":                {inTrial: a, release: "this", proved: a, news: "Released"},
		"an earlier one was released":   {inTrial: a, release: "earlier", stillOf: a},
		"the object is no longer read":  {inTrial: []string{"secret/gone"}},
	} {
		plan, step := planOf(test.changed...), reload.Step{Action: policy.None}
		plan.Workload.Object.GetAnnotations()[policy.Release] = test.release
		if test.scaled {
			plan.Workload.Replicas = 0
		}
		if test.delivers {
			step.Action = policy.Restart
		}
		if test.inTrial != nil {
			step.Record.Canary = record.Canary{ID: "this", Of: test.inTrial}
		}
		got := verdictOn(plan, step, test.seen)
		newID := got.canary.ID != "" && got.canary.ID != "this"
		if !slices.Equal(got.canary.Of, test.stillOf) || !slices.Equal(reload.IDs(got.proved), test.proved) || newID != test.newID || reasons(got.news) != test.news {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAProblemIsToldOnce(t *testing.T) {
	held := warning("Held", "a")
	held.alert = true
	for name, test := range map[string]struct {
		problem note
		told    []note
		remind  bool
		want    string
	}{
		"a new one":                {held, nil, false, "Held, with an alert"},
		"a known one":              {held, []note{held}, false, ""},
		"a reminder":               {held, []note{held}, true, "Held"},
		"the same kind, reworded":  {warning("Held", "b"), []note{held}, false, "Held"},
		"a refusal in other words": {warning(failed, "2"), []note{warning(failed, "1")}, false, ""},
	} {
		notes := toTell([]note{test.problem}, test.told, test.remind)
		got := reasons(notes)
		if len(notes) > 0 && notes[0].alert {
			got += ", with an alert"
		}
		if got != test.want {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestWhichChangesAreNews(t *testing.T) {
	of := func(value string) *digest.Object { return secrets{"": value}.Get(consumers.Ref{}) }
	changes := map[string]change{
		"created": {after: of("1")}, "deleted": {before: of("1")},
		"edited": {before: of("1"), after: of("2")}, "touched": {before: of("1"), after: of("1")},
	}
	for want, defaults := range map[string]policy.Defaults{"edited": {}, "edited created": {OnCreate: true}, "edited deleted": {OnDelete: true}} {
		for name, c := range changes {
			if got := c.isNews(defaults); got != strings.Contains(want, name) {
				t.Errorf("with %+v, %s is news: %t", defaults, name, got)
			}
		}
	}
}
