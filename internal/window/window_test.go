package window

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"rotator/internal/text"
)

func setOf(t *testing.T, typed string) (set Set) {
	t.Helper()
	for each := range strings.SplitSeq(typed, " + ") {
		w, err := Parse(each)
		if err != nil {
			t.Fatalf("%q: %v", each, err)
		}
		set = append(set, w)
	}
	return set
}

func utc(t *testing.T, typed string) time.Time {
	t.Helper()
	at, err := time.Parse("Mon 2006-01-02 15:04", typed)
	if err != nil || at.Format("Mon") != typed[:3] {
		t.Fatalf("%q is a %s: %v", typed, at.Weekday(), err)
	}
	return at
}

// In 2027 Berlin's clocks go from 02:00 to 03:00 on 28 March, and from 03:00 to 02:00 on 31 October.
func TestNext(t *testing.T) {
	const nights = "Mon-Fri 01:00-05:00 Europe/Berlin"
	for name, c := range map[string]struct {
		windows, now string
		takes        time.Duration
		from         string // in UTC, as now is; "" for never
		lasts        time.Duration
	}{
		"inside":                     {nights, "Mon 2027-01-04 01:00", time.Hour, "Mon 2027-01-04 01:00", 3 * time.Hour},
		"just in time":               {nights, "Mon 2027-01-04 03:00", time.Hour, "Mon 2027-01-04 03:00", time.Hour},
		"a minute too late":          {nights, "Mon 2027-01-04 03:01", time.Hour, "Tue 2027-01-05 00:00", 4 * time.Hour},
		"as it closes":               {nights, "Mon 2027-01-04 04:00", 0, "Tue 2027-01-05 00:00", 4 * time.Hour},
		"over the weekend":           {nights, "Fri 2027-01-08 12:00", 0, "Mon 2027-01-11 00:00", 4 * time.Hour},
		"Monday begins on Sunday":    {nights, "Sun 2027-07-04 12:00", 0, "Sun 2027-07-04 23:00", 4 * time.Hour},
		"too long for any":           {nights, "Mon 2027-01-04 00:00", 5 * time.Hour, "", 0},
		"past midnight":              {"Fri 22:00-04:00", "Sat 2027-01-09 03:00", 0, "Sat 2027-01-09 03:00", time.Hour},
		"not the night before":       {"Fri 22:00-04:00", "Fri 2027-01-08 03:00", 0, "Fri 2027-01-08 22:00", 6 * time.Hour},
		"days around Sunday":         {"Sat-Mon 00:00-24:00", "Tue 2027-01-05 00:00", 0, "Sat 2027-01-09 00:00", 72 * time.Hour},
		"two that touch":             {"01:00-02:00 + 03:00-04:00 Europe/Berlin", "Mon 2027-01-04 00:00", 2 * time.Hour, "Mon 2027-01-04 01:00", 2 * time.Hour},
		"one inside another":         {"01:00-06:00 + 02:00-03:00", "Mon 2027-01-04 00:00", 0, "Mon 2027-01-04 01:00", 5 * time.Hour},
		"the longer of two":          {"01:00-02:00 + Sat 10:00-18:00", "Mon 2027-01-04 00:00", 2 * time.Hour, "Sat 2027-01-09 10:00", 8 * time.Hour},
		"always":                     {"00:00-24:00 Europe/Berlin", "Sat 2027-03-27 10:00", text.Year, "Sat 2027-03-27 10:00", horizon},
		"an hour shorter in spring":  {"Sun 01:00-05:00 Europe/Berlin", "Sat 2027-03-27 10:00", 0, "Sun 2027-03-28 00:00", 3 * time.Hour},
		"too short in spring":        {"Sun 01:00-05:00 Europe/Berlin", "Sun 2027-03-21 00:01", 4 * time.Hour, "Sat 2027-04-03 23:00", 4 * time.Hour},
		"opens in the missing hour":  {"Sun 02:30-04:00 Europe/Berlin", "Sat 2027-03-27 10:00", 0, "Sun 2027-03-28 01:00", time.Hour},
		"all in the missing hour":    {"Sun 02:00-03:00 Europe/Berlin", "Sat 2027-03-27 10:00", 0, "Sun 2027-04-04 00:00", time.Hour},
		"an hour longer in autumn":   {"Sun 01:00-05:00 Europe/Berlin", "Sat 2027-10-30 10:00", 0, "Sat 2027-10-30 23:00", 5 * time.Hour},
		"closes in the doubled hour": {"Sun 01:00-02:30 Europe/Berlin", "Sat 2027-10-30 10:00", 0, "Sat 2027-10-30 23:00", 90 * time.Minute},
		"and opens once more":        {"Sun 01:00-02:30 Europe/Berlin", "Sun 2027-10-31 00:40", 0, "Sun 2027-10-31 01:00", 30 * time.Minute},
	} {
		got, found := setOf(t, c.windows).Next(utc(t, c.now), c.takes)
		if found != (c.from != "") || found && (!got.From.Equal(utc(t, c.from)) || got.Length() != c.lasts) {
			t.Errorf("%s: got %v for %v, want %q for %v", name, got.From.UTC(), got.Length(), c.from, c.lasts)
		}
	}
}

func TestAWindowIsOpenExactlyWhileTheWallClockSaysSo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	// These change their clocks at midnight, by half an hour, and for Ramadan.
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca"} {
		set := setOf(t, "Sat,Sun 23:30-02:15 "+zone)
		for range 300 {
			_, change := time.Date(2027+random.IntN(30), time.Month(random.IntN(12)), 1, 0, 0, 0, 0, set[0].zone).ZoneBounds()
			now := change.Add(time.Duration(random.IntN(600)-300) * time.Minute)
			day, clock := now.Weekday(), now.Format("15:04")
			want := clock >= "23:30" && (day == time.Saturday || day == time.Sunday) || clock < "02:15" && day <= time.Monday
			if next, _ := set.Next(now, 0); next.From.Equal(now) != want {
				t.Fatalf("at %v the next begins at %v", now, next.From)
			}
		}
	}
}

func TestParseTakesAWindowAsPeopleTypeIt(t *testing.T) {
	want := setOf(t, "Mon-Wed 01:00-05:00 America/New_York")[0]
	for _, typed := range []string{
		"mon-wed 1:00-5:00 america/new_york", "MON-WED 01:00-05:00 AMERICA/NEW_YORK", " Monday – Wednesday\t01:00 – 05:00  America/New_York\r\n",
		"Mon, Tues, We 01:00:00-05:00:00 America/New_York", "Mon Tue-Wed, 01:00-05:00\u00a0America/New_York",
	} {
		if got := setOf(t, typed)[0]; got.days != want.days || got.opens != want.opens || got.closes != want.closes || !strings.EqualFold(got.zone.String(), want.zone.String()) {
			t.Errorf("%q is read as %+v", typed, got)
		}
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	for typed, want := range map[string]string{
		"Mon-Fri":                   "24-hour clock",
		"1am-5am":                   "24-hour clock",
		"01:00-05:00, 13:00-14:00":  "repeat the flag",
		"Mon-Fry 01:00-05:00":       `"Fry" is not a day`,
		"T 01:00-05:00":             `"T" is not a day`,
		"Mon- 01:00-05:00":          `"" is not a day`,
		"1-5":                       `"1" is not a time`,
		"01:00-24:01":               `"24:01" is not a time`,
		"01:60-05:00":               `"01:60" is not a time`,
		"24:00-05:00":               "24:00 only ends",
		"03:00-03:00":               "00:00-24:00",
		"01:00-05:00 Europe/Berlim": `unknown time zone "Europe/Berlim"`,
		"01:00-05:00 CEST":          "IANA name",
		"01:00-05:00 local":         "differs from machine to machine",
	} {
		if _, err := Parse(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", typed, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("Mon-Fri 01:00-05:00 Europe/Berlin")
	f.Add("daily 22:00-0:00")
	f.Fuzz(func(t *testing.T, typed string) {
		w, err := Parse(typed)
		if err == nil && (Set{w}).Longest(time.Unix(1e9, 0)) == 0 {
			t.Errorf("%q is accepted, and never opens", typed)
		}
	})
}
