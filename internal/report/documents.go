// Package report holds what rotator's commands print, and prints it as a
// table, as JSON or as Markdown. Fields may be added; none is removed or
// changes its meaning while Version stays.
package report

import (
	"time"

	"rotator/internal/fault"
)

// Version is that of every JSON document.
const Version = 1

// Header opens every document.
type Header struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"` // plan, status, proof, inspection or consumers
	Cluster string `json:"cluster"`
}

// Plan is a dry run.
type Plan struct {
	Header
	PlanID      string       `json:"planId"`
	RotationID  string       `json:"rotationId,omitempty"` // empty until one is chosen
	Strategy    string       `json:"strategy"`
	Rollback    bool         `json:"rollback"`
	Resumes     bool         `json:"resumes"`
	NodeRolls   int          `json:"nodeRolls"`
	First       string       `json:"first,omitempty"` // what to do before anything else
	Credentials []Credential `json:"credentials"`
	Phases      []Phase      `json:"phases"`
	Machines    []Subject    `json:"machines"`
	Pods        []Subject    `json:"pods"`
	NotRotated  []Subject    `json:"notRotated"`
	Outages     []string     `json:"outages"`
	Notes       []string     `json:"notes"`
	Findings    []Finding    `json:"findings"`
	Estimate    Estimate     `json:"estimate"`
	Impacts     []Impact     `json:"impacts"`
	Outside     []Breakage   `json:"outside"`
	Approval    *Approval    `json:"approval,omitempty"` // absent when there is nothing to do
}

// Status is where a rotation stands. Once it has finished, it is the audit record.
type Status struct {
	Header
	State       State         `json:"state"`
	RotationID  string        `json:"rotationId,omitempty"`
	PlanID      string        `json:"planId,omitempty"`
	Strategy    string        `json:"strategy,omitempty"`
	Rollback    bool          `json:"rollback"`
	Escalated   bool          `json:"escalated"`
	StartedAt   time.Time     `json:"startedAt,omitzero"`
	FinishedAt  time.Time     `json:"finishedAt,omitzero"`
	NextPhase   string        `json:"nextPhase,omitempty"`
	LeaseHolder string        `json:"leaseHolder,omitempty"`
	Credentials []Credential  `json:"credentials"`
	Phases      []Phase       `json:"phases"`
	Earlier     []Phase       `json:"earlierPhases"` // those run before a rollback or an escalation
	Runs        []Run         `json:"runs"`
	Replaced    []Replacement `json:"replaced"`
	Detached    []string      `json:"detached"` // instances that still run outside their group
	Pods        int           `json:"podsRestarted"`
	Tokens      []string      `json:"tokenSecretsReissued"`
	Proof       []Check       `json:"proof"`
	NotRotated  []Subject     `json:"notRotated"`
	Exposed     []string      `json:"stillExposed"` // after an emergency
	Plans       []EarlierPlan `json:"earlierPlans"`

	Condition  Condition `json:"condition,omitempty"`
	Superseded bool      `json:"superseded,omitzero"` // a later rotation has begun
	Reason     string    `json:"reason,omitempty"`    // the first that a run gave
	// Activity is what its run is doing, or was doing when it stopped.
	Activity   Activity  `json:"activity,omitzero"`
	AdvancedAt time.Time `json:"advancedAt,omitzero"`
	Stop       *Stop     `json:"stop,omitempty"`
	Pause      *Pause    `json:"pause,omitempty"` // only from `rotator status`
	// Refusals are the runs that preflight turned away. They never took the lease.
	Refusals  []Run      `json:"refusals"`
	Evicted   int        `json:"podsEvicted"`        // by drains and restarts alike
	Evictions []Eviction `json:"evictions,omitzero"` // only when asked for
	Gaps      []string   `json:"gaps,omitempty"`     // what the record lacks
}

// EarlierPlan is a plan of the same rotation that a rollback or an escalation replaced.
type EarlierPlan struct {
	RotationID  string    `json:"rotationId"`
	PlanID      string    `json:"planId"`
	Strategy    string    `json:"strategy"`
	Rollback    bool      `json:"rollback"`
	Credentials []string  `json:"credentials"`
	Archive     string    `json:"archive,omitempty"` // the kOps secret with its tokens and encryption keys
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	ReplacedAt  time.Time `json:"replacedAt"`
	Proof       []Check   `json:"proof,omitempty"`
}

// State is that of the latest rotation.
type State string

// The states.
const (
	NeverRotated State = "none"
	Running      State = "running"
	Stopped      State = "stopped"
	Finished     State = "finished"
	RolledBack   State = "rolled-back"
)

// Proof is the result of `rotator verify`.
type Proof struct {
	Header
	RotationID string  `json:"rotationId,omitempty"`
	Checks     []Check `json:"checks"`
}

// Credential is one thing that is rotated. Only keysets have keys.
type Credential struct {
	Name string `json:"name"`
	Keys []Key  `json:"keys"`
	Note string `json:"note,omitempty"`
}

// Key is a key's public facts.
type Key struct {
	ID        string    `json:"id"`
	Role      string    `json:"role"`
	State     string    `json:"state"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// The roles and states of a key.
const (
	RoleOld = "old"
	RoleNew = "new"

	KeySigning    = "signing"
	KeyTrusted    = "trusted"
	KeyDistrusted = "distrusted"
	KeyPlanned    = "planned"
	KeyUnknown    = "unknown" // its keyset could not be read
)

// The states of a phase.
const (
	PhasePending = "pending"
	PhaseStarted = "started"
	PhaseDone    = "done"
)

// Phase is a phase and its steps.
type Phase struct {
	Name       string    `json:"name"`
	State      string    `json:"state"`
	Selected   bool      `json:"selected,omitempty"` // a plan's command would run it
	Steps      []Step    `json:"steps"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// Step is one action of a phase.
type Step struct {
	Action string `json:"action"`
	Text   string `json:"text"`
}

// Subject is a machine, pod or credential, and why it is listed.
type Subject struct {
	Name   string `json:"name"`
	Group  string `json:"group,omitempty"` // its instance group or workload
	Reason string `json:"reason"`
}

// Finding is something that preflight or a gate noticed.
type Finding struct {
	Code     string    `json:"code,omitempty"`  // its kind, which never changes
	Phase    string    `json:"phase,omitempty"` // the one that it will stop or hurt
	Blocks   bool      `json:"blocks"`          // otherwise it is a warning
	Message  string    `json:"message"`
	Subjects []Subject `json:"subjects,omitempty"`
	Hint     string    `json:"hint,omitempty"`
}

// Estimate is what the phases still to run should take.
type Estimate struct {
	Seconds            int     `json:"seconds"`
	ExtraInstanceHours float64 `json:"extraInstanceHours"`
	Basis              string  `json:"basis"`
}

// Run is one execution of a command that took the lease.
type Run struct {
	Who       string    `json:"who"`
	Version   string    `json:"rotatorVersion"`
	StartedAt time.Time `json:"startedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"` // zero if it was killed
	ExitCode  int       `json:"exitCode"`
	Overrides []string  `json:"overrides,omitempty"`
	Approval  string    `json:"approval,omitempty"`
	// Outcome is ExitCode in a word. A run that has not ended has none.
	Outcome fault.Kind `json:"outcome,omitempty"`

	Reason   string   `json:"reason,omitempty"`
	Caller   string   `json:"awsCaller,omitempty"`
	Cause    string   `json:"cause,omitempty"` // of its stop
	Hint     string   `json:"hint,omitempty"`
	Evicted  int      `json:"podsEvicted,omitzero"`
	Activity Activity `json:"activity,omitzero"` // its last
}

// Replacement is a machine that rotator ended.
type Replacement struct {
	Instance string    `json:"instance"`
	Group    string    `json:"group"`
	Master   bool      `json:"master"`
	Phase    string    `json:"phase"`
	At       time.Time `json:"at"`
}

// Check is an old credential tried against a verifier, with the new one as the control.
type Check struct {
	Credential string  `json:"credential"`
	OldKey     string  `json:"oldKey,omitempty"`
	Verifier   string  `json:"verifier"`
	Old        Outcome `json:"old"`
	New        Outcome `json:"new"`
	Detail     string  `json:"detail,omitempty"`
}

// Outcome is what a verifier did with a credential.
type Outcome string

// The outcomes. A check that could not be made is unproven, never passed.
const (
	Accepted Outcome = "accepted"
	Refused  Outcome = "refused"
	Unproven Outcome = "unproven"
)
