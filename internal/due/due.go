// Package due decides whether a scheduled job is to start a rotation. It does no I/O and reads no clock.
package due

import (
	"fmt"
	"slices"
	"time"

	"rotator/internal/report"
	"rotator/internal/text"
)

// Limits says which lifetimes are too old or too near their end. An inspect.Limits is one.
type Limits interface {
	Exceeded(lifetimes []report.Lifetime, now time.Time) []report.Finding
}

// Renewal is the latest rotation, if it finished and kept its keys.
type Renewal struct {
	Credentials []string
	FinishedAt  time.Time
}

// Verdict says why a rotation is due, if it is.
type Verdict struct {
	Reasons []string
	// PutOff names what is past a limit that the latest rotation could not satisfy either.
	PutOff []string
}

// Due reports whether to start one.
func (v Verdict) Due() bool { return len(v.Reasons) > 0 }

// Decide judges the lifetimes of the credentials that a rotation would take.
func Decide(limits Limits, lifetimes []report.Lifetime, credentials []string, latest Renewal, now time.Time) (verdict Verdict) {
	for _, lifetime := range lifetimes {
		reasons := exceeded(limits, lifetime, now)
		switch {
		case len(reasons) == 0 || !slices.Contains(credentials, lifetime.Credential):
		case len(exceeded(limits, latest.excuse(limits, lifetime, now), now)) > 0:
			verdict.Reasons = append(verdict.Reasons, reasons[0])
		default:
			verdict.PutOff = append(verdict.PutOff, reasons[0])
		}
	}
	return verdict
}

// excuse keeps a limit that was exceeded as soon as a rotation had finished from starting one every night.
// The age then counts from that finish, and the expiry counts once half of the time that was left has passed.
func (r Renewal) excuse(limits Limits, lifetime report.Lifetime, now time.Time) report.Lifetime {
	if !slices.Contains(r.Credentials, lifetime.Credential) {
		return lifetime
	}
	nextNight := r.FinishedAt.Add(text.Day)
	if len(exceeded(limits, report.Lifetime{CreatedAt: lifetime.CreatedAt}, nextNight)) > 0 {
		lifetime.CreatedAt = r.FinishedAt
	}
	left := lifetime.ExpiresAt.Sub(r.FinishedAt)
	if len(exceeded(limits, report.Lifetime{ExpiresAt: lifetime.ExpiresAt}, nextNight)) > 0 && (left < text.Day || now.Sub(r.FinishedAt) < left/2) {
		lifetime.ExpiresAt = time.Time{}
	}
	return lifetime
}

func exceeded(limits Limits, lifetime report.Lifetime, now time.Time) (reasons []string) {
	for _, finding := range limits.Exceeded([]report.Lifetime{lifetime}, now) {
		for _, subject := range finding.Subjects {
			reasons = append(reasons, fmt.Sprintf("%s (%s)", subject.Name, subject.Reason))
		}
	}
	return reasons
}

// Name names a rotation for its day, with a number if that name is taken.
func Name(now time.Time, taken func(id string) bool) string {
	day := "auto-" + now.UTC().Format(time.DateOnly)
	name := day
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s-%d", day, n)
	}
	return name
}
