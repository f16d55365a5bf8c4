package checkpoint

import (
	"time"

	"rotator/internal/fault"
	"rotator/internal/text"
)

// longestText keeps a year of nightly runs, each with a long cause, within a megabyte or so.
const longestText = 2000

// Run is one execution of a command that took the lease.
// The first release drops the fields after Overrides when it writes, so no decision may rest on them.
type Run struct {
	Who       string    `json:"who"`
	Version   string    `json:"rotatorVersion"`
	StartedAt time.Time `json:"startedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"` // zero if it was killed
	ExitCode  int       `json:"exitCode"`
	Overrides []string  `json:"overrides,omitempty"`
	Approval  string    `json:"approval,omitempty"`

	Reason   string   `json:"reason,omitempty"`
	Caller   string   `json:"awsCaller,omitempty"`
	Cause    string   `json:"cause,omitempty"` // of its stop
	Hint     string   `json:"hint,omitempty"`
	Evicted  int      `json:"evicted,omitzero"`
	Activity Activity `json:"activity,omitzero"` // as of its last write
}

// Activity is what a run was doing.
type Activity struct {
	Phase string `json:"phase,omitempty"`
	Step  string `json:"step,omitempty"`
	Of    string `json:"of,omitempty"`
	Done  int    `json:"done,omitzero"`
	Total int    `json:"total,omitzero"`

	WaitingFor   string    `json:"waitingFor,omitempty"`
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	OnPurpose    bool      `json:"onPurpose,omitzero"`
	Until        time.Time `json:"until,omitzero"`

	AdvancedAt time.Time `json:"advancedAt,omitzero"`
}

// Note records what the run is doing.
func (r *Run) Note(now Activity) {
	now.WaitingFor = text.Cut(now.WaitingFor, longestText)
	now.WaitingSince, now.Until, now.AdvancedAt = now.WaitingSince.UTC(), now.Until.UTC(), now.AdvancedAt.UTC()
	r.Activity = now
}

// End records how the run ended. The cause is nil if all went well.
func (r *Run) End(now time.Time, exitCode int, cause error) {
	r.EndedAt, r.ExitCode = now.UTC(), exitCode
	if cause != nil {
		r.Cause, r.Hint = text.Cut(cause.Error(), longestText), text.Cut(fault.HintOf(cause), longestText)
	}
}
