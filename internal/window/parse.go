package window

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container or a Windows machine may have no time zones

	"rotator/internal/text"
)

const example = "'Mon-Fri 01:00-05:00 Europe/Berlin'"

var (
	dashes    = strings.NewReplacer("–", "-", "—", "-") // as a word processor writes a range
	looseDash = regexp.MustCompile(`\s*-\s*`)
	// parts finds the days, the two times and the zone.
	parts     = regexp.MustCompile(`^(\D*?)\s*(\d[\d:.]*)-(\d[\d:.]*)(?:\s+(\S+))?$`)
	timeOfDay = regexp.MustCompile(`^(\d\d?):([0-5]\d)(?::([0-5]\d))?$`)
	zoneWord  = regexp.MustCompile(`[a-z]+`)
)

// Parse reads a window such as "Mon-Fri 01:00-05:00 Europe/Berlin". Without days it opens daily, and without a zone it is in UTC.
func Parse(typed string) (Window, error) {
	cleaned := strings.Join(strings.Fields(dashes.Replace(typed)), " ")
	found := parts.FindStringSubmatch(looseDash.ReplaceAllString(cleaned, "-"))
	if found == nil {
		return Window{}, errors.New("give days, hours on the 24-hour clock and a time zone, as in " + example + "; repeat the flag for more windows")
	}
	var w Window
	var errs [4]error
	w.days, errs[0] = parseDays(found[1])
	w.opens, errs[1] = parseTime(found[2])
	w.closes, errs[2] = parseTime(found[3])
	w.zone, errs[3] = parseZone(found[4])
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return Window{}, err
	case w.opens == text.Day:
		return Window{}, errors.New("a day begins at 00:00, and 24:00 only ends one")
	case w.opens == w.closes:
		return Window{}, errors.New("it opens and closes at the same time; a whole day is 00:00-24:00")
	case w.closes < w.opens:
		w.closes += text.Day
	}
	return w, nil
}

func parseDays(typed string) (days [7]bool, _ error) {
	ranges := text.List(typed)
	if len(ranges) == 0 || strings.EqualFold(typed, "daily") {
		ranges = []string{"Sun-Sat"}
	}
	for _, each := range ranges {
		from, to, isRange := strings.Cut(each, "-")
		if !isRange {
			to = from
		}
		first, firstErr := parseDay(from)
		last, lastErr := parseDay(to)
		if err := cmp.Or(firstErr, lastErr); err != nil {
			return days, err
		}
		for day := first; day != last; day = (day + 1) % 7 {
			days[day] = true
		}
		days[last] = true
	}
	return days, nil
}

func parseDay(typed string) (time.Weekday, error) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(typed) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(typed)) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%q is not a day; write days as Mon-Fri or Sat,Sun", typed)
}

func parseTime(typed string) (time.Duration, error) {
	var sinceMidnight time.Duration
	found := timeOfDay.FindStringSubmatch(typed)
	if found != nil {
		for i, unit := range []time.Duration{time.Hour, time.Minute, time.Second} {
			number, _ := strconv.Atoi(found[i+1]) // the seconds may be missing
			sinceMidnight += time.Duration(number) * unit
		}
	}
	if found == nil || sinceMidnight > text.Day {
		return 0, fmt.Errorf("%q is not a time of day; write it as HH:MM, from 00:00 to 24:00", typed)
	}
	return sinceMidnight, nil
}

func parseZone(typed string) (*time.Location, error) {
	if strings.EqualFold(typed, "Local") {
		return nil, errors.New("name the time zone, as in Europe/Berlin: the local one differs from machine to machine")
	}
	capitalized := zoneWord.ReplaceAllStringFunc(strings.ToLower(typed), func(word string) string { return strings.ToUpper(word[:1]) + word[1:] })
	for _, name := range []string{typed, strings.ToUpper(typed), capitalized} {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %q; give its IANA name, such as Europe/Berlin, America/New_York or UTC", typed)
}
