package due_test

import (
	"slices"
	"testing"
	"time"

	"rotator/internal/due"
	"rotator/internal/inspect"
	"rotator/internal/report"
	"rotator/internal/text"
)

func day(n int) time.Time { return time.Date(2027, 1, 1+n, 0, 0, 0, 0, time.UTC) }

var ca = []string{"ca"}

func key(made, expires int) []report.Lifetime {
	return []report.Lifetime{{Credential: "ca", Name: "ca", CreatedAt: day(made), ExpiresAt: day(expires)}}
}

func TestDecide(t *testing.T) {
	limits := inspect.Limits{MaxAge: 100 * text.Day, FailWithin: 30 * text.Day}
	renewed := func(on int) due.Renewal { return due.Renewal{Credentials: ca, FinishedAt: day(on)} }
	for name, c := range map[string]struct {
		lifetimes   []report.Lifetime
		credentials []string
		latest      due.Renewal
		due, putOff bool
	}{
		"fresh":                          {key(-100, 31), ca, due.Renewal{}, false, false},
		"too old":                        {key(-101, 900), ca, due.Renewal{}, true, false},
		"near its end":                   {key(-1, 30), ca, due.Renewal{}, true, false},
		"not among those to rotate":      {key(-101, 5), []string{"tokens"}, due.Renewal{}, false, false},
		"too old again":                  {key(-101, 900), ca, renewed(-98), true, false},
		"the latest rotated another":     {key(-101, 900), ca, due.Renewal{Credentials: []string{"tokens"}, FinishedAt: day(-1)}, true, false},
		"the rotation outlasted the age": {key(-150, 900), ca, renewed(-1), false, true},
		"and that age has passed since":  {key(-250, 900), ca, renewed(-101), true, false},
		"a new key is near its end":      {key(-9, 11), ca, renewed(-9), false, true},
		"and half of its life is gone":   {key(-10, 10), ca, renewed(-10), true, false},
		"a rotation left it expired":     {key(-50, -20), ca, renewed(-10), false, true},
	} {
		if got := due.Decide(limits, c.lifetimes, c.credentials, c.latest, day(0)); got.Due() != c.due || len(got.PutOff) > 0 != c.putOff {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTenYearsOfNightlyJobs(t *testing.T) {
	const life = 455
	for name, c := range map[string]struct {
		limits       inspect.Limits
		takes, every int // days
	}{
		"an age":                       {inspect.Limits{MaxAge: 90 * text.Day}, 3, 91},
		"an expiry":                    {inspect.Limits{FailWithin: 55 * text.Day}, 3, 400},
		"an age below what it takes":   {inspect.Limits{MaxAge: 10 * text.Day}, 20, 31},
		"an expiry beyond a key's own": {inspect.Limits{FailWithin: 20 * text.Year}, 1, 228},
	} {
		made, latest := -life+1, due.Renewal{}
		var gaps []int
		for night := 0; night < 3650; night++ {
			if due.Decide(c.limits, key(made, made+life), ca, latest, day(night)).Due() {
				gaps, made, night = append(gaps, night-made), night, night+c.takes
				latest = due.Renewal{Credentials: ca, FinishedAt: day(night)}
			}
		}
		if len(gaps) < 2 || !slices.Equal(slices.Compact(gaps[1:]), []int{c.every}) {
			t.Errorf("%s: days between rotations: %v, want %d", name, gaps, c.every)
		}
	}
}

func TestNameIsNew(t *testing.T) {
	var names []string
	for range 3 {
		names = append(names, due.Name(day(0), func(id string) bool { return slices.Contains(names, id) }))
	}
	if want := []string{"auto-2027-01-01", "auto-2027-01-01-2", "auto-2027-01-01-3"}; !slices.Equal(names, want) {
		t.Errorf("got %q", names)
	}
}
