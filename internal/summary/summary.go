// Package summary holds what `rotator fleet` may know of a cluster: dates, and the names of credentials and phases.
// It has no key, key ID, machine, person or message, so its readers need not be trusted with the cluster.
package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/report"
)

const (
	version = 1
	// File is below a cluster's folder. Any unknown file outside backups/ makes `kops delete cluster` refuse.
	File = "backups/rotator/summary.json"
	// A true summary has about a dozen credentials, in 2 KiB.
	largest = 64 << 10
)

// Summary is the stored format.
type Summary struct {
	Version int       `json:"version"`
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	// RenewedEvery is set by a live run, in seconds. A summary that is much older shows that the run was killed.
	RenewedEvery int          `json:"renewedEvery,omitzero"`
	Credentials  []Credential `json:"credentials"`
	Rotation     Rotation     `json:"rotation"`
}

// Credential has the earliest dates of all its keys and certificates that are in use.
type Credential struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Estimated bool      `json:"estimated,omitzero"`
}

// Rotation is the latest one.
type Rotation struct {
	Condition  report.Condition `json:"condition"`
	RotationID string           `json:"id,omitzero"`
	Rollback   bool             `json:"rollback,omitzero"`
	Phase      string           `json:"phase,omitzero"`
	StartedAt  time.Time        `json:"startedAt,omitzero"`
	AdvancedAt time.Time        `json:"advancedAt,omitzero"`
	FinishedAt time.Time        `json:"finishedAt,omitzero"`
}

// New sums a cluster up.
func New(cluster string, lifetimes []report.Lifetime, rotation report.Standing, now time.Time) Summary {
	s := Summary{Version: version, Cluster: cluster, At: now.UTC().Truncate(time.Second), Rotation: Rotation(rotation)}
	byCredential := map[string][]report.Lifetime{}
	for _, lifetime := range lifetimes {
		if byCredential[lifetime.Credential] == nil {
			s.Credentials = append(s.Credentials, Credential{Name: lifetime.Credential})
		}
		byCredential[lifetime.Credential] = append(byCredential[lifetime.Credential], lifetime)
	}
	for i := range s.Credentials {
		credential := &s.Credentials[i]
		if oldest := report.Oldest(byCredential[credential.Name]); oldest != nil {
			credential.CreatedAt = oldest.CreatedAt.UTC()
		}
		if next := report.NextToExpire(byCredential[credential.Name]); next != nil {
			credential.ExpiresAt, credential.Estimated = next.ExpiresAt.UTC(), next.Estimated
		}
	}
	return s
}

// Lifetimes returns one for each credential.
func (s Summary) Lifetimes() []report.Lifetime {
	var lifetimes []report.Lifetime
	for _, c := range s.Credentials {
		lifetimes = append(lifetimes, report.Lifetime{Credential: c.Name, Name: c.Name, CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt, Estimated: c.Estimated})
	}
	return lifetimes
}

// Parse never quotes its input, which may be some other file with a secret in it.
func Parse(data []byte) (Summary, error) {
	if len(data) > largest {
		return Summary{}, fmt.Errorf("it is larger than %d KiB", largest>>10)
	}
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > version {
		return Summary{}, fmt.Errorf("it has format version %d, and this rotator reads up to %d", header.Version, version)
	}
	var s Summary
	switch err := json.Unmarshal(data, &s); {
	case err != nil:
		return Summary{}, errors.New("it is not the JSON of a summary")
	case s.Version < 1 || s.Cluster == "" || s.At.IsZero():
		return Summary{}, errors.New("it lacks its version, cluster or time")
	case report.NextToExpire(s.Lifetimes()) == nil:
		return Summary{}, errors.New("it names no expiry")
	case !slices.Contains(report.Conditions, s.Rotation.Condition):
		return Summary{}, errors.New("its rotation is in a state that this rotator does not know")
	}
	return s, nil
}
