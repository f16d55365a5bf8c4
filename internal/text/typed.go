package text

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// List splits names that commas, semicolons, spaces or line breaks separate.
func List(typed string) []string {
	return strings.FieldsFunc(typed, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *([a-z]+) *`)
	durationUnits = map[time.Duration][]string{
		time.Millisecond: {"ms"},
		time.Second:      {"s", "sec", "secs", "second", "seconds"},
		time.Minute:      {"m", "min", "mins", "minute", "minutes"},
		time.Hour:        {"h", "hr", "hrs", "hour", "hours"},
		Day:              {"d", "day", "days"},
		7 * Day:          {"w", "week", "weeks"},
		Year:             {"y", "yr", "year", "years"},
	}
)

// ParseDuration adds days, weeks, years and spelled-out units to what time.ParseDuration reads.
func ParseDuration(typed string) (time.Duration, error) {
	typed = strings.TrimSpace(typed)
	if plain, err := time.ParseDuration(typed); err == nil && plain >= 0 {
		return plain, nil
	}
	if strings.HasPrefix(typed, "-") {
		return 0, errors.New("it cannot be negative")
	}
	var total float64
	for rest := strings.ToLower(typed); rest != "" || typed == ""; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || durationUnit(part[2]) == 0 {
			return 0, errors.New("give a number and a unit, such as 30s, 15m, 1h30m, 90d or 1y")
		}
		number, _ := strconv.ParseFloat(part[1], 64) // out of range, it is infinite
		total += number * float64(durationUnit(part[2]))
		rest = rest[len(part[0]):]
	}
	if total >= math.MaxInt64 {
		return 0, errors.New("that is too long")
	}
	return time.Duration(total), nil
}

func durationUnit(name string) time.Duration {
	for unit, spellings := range durationUnits {
		if slices.Contains(spellings, name) {
			return unit
		}
	}
	return 0
}
