package report

import (
	"slices"
	"time"

	"rotator/internal/text"
)

// Lifetime is the age and the expiry of something that is in use, and that a rotation renews.
type Lifetime struct {
	Credential string    `json:"credential"` // as --only takes it
	Name       string    `json:"name"`       // the credential, or one of its keys or certificates
	CreatedAt  time.Time `json:"createdAt,omitzero"`
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
	Estimated  bool      `json:"estimated,omitzero"` // ExpiresAt is the earliest possible, and was not read
}

// NextToExpire returns nil if nothing expires.
func NextToExpire(lifetimes []Lifetime) *Lifetime {
	return earliest(lifetimes, func(l Lifetime) time.Time { return l.ExpiresAt })
}

// Oldest returns nil if no age is known.
func Oldest(lifetimes []Lifetime) *Lifetime {
	return earliest(lifetimes, func(l Lifetime) time.Time { return l.CreatedAt })
}

func earliest(lifetimes []Lifetime, timeOf func(Lifetime) time.Time) *Lifetime {
	dated := slices.DeleteFunc(slices.Clone(lifetimes), func(l Lifetime) bool { return timeOf(l).IsZero() })
	if len(dated) == 0 {
		return nil
	}
	return new(slices.MinFunc(dated, func(a, b Lifetime) int { return timeOf(a).Compare(timeOf(b)) }))
}

// End words the expiry, as in "expires on 2027-03-01, in 12d".
func (l Lifetime) End(now time.Time) string {
	date, left := day(l.ExpiresAt), text.Span(l.ExpiresAt.Sub(now))
	switch past := l.ExpiresAt.Before(now); {
	case past && l.Estimated:
		return "may have expired as early as " + date + ", " + left + " ago"
	case past:
		return "expired on " + date + ", " + left + " ago"
	case l.Estimated:
		return "expires on " + date + " at the earliest, in " + left
	}
	return "expires on " + date + ", in " + left
}

func age(created, now time.Time) string {
	return when(!created.IsZero(), text.Span(max(0, now.Sub(created))))
}

// expiry is for a table, where a tilde marks an estimate.
func expiry(expires time.Time, estimated bool, now time.Time) string {
	if expires.IsZero() {
		return ""
	}
	return when(estimated, "~") + day(expires) + " (" + either(expires.Before(now), "EXPIRED", text.Span(expires.Sub(now))) + ")"
}
