package checkpoint

import (
	"cmp"
	"slices"
	"time"
)

// Audit is what was done. No decision depends on it but the intervals between machines, and how far a rollback has to go.
type Audit struct {
	Earlier  Phases        `json:"earlierPhases,omitempty"` // those run before a rollback or an escalation
	Runs     []Run         `json:"runs,omitempty"`
	Replaced []Replacement `json:"replaced,omitempty"`
	Pods     int           `json:"pods,omitempty"`
	Tokens   []string      `json:"tokenSecrets,omitempty"`
	Proof    []Check       `json:"proof,omitempty"`
	Plans    []EarlierPlan `json:"earlierPlans,omitempty"`
	Took     Took          `json:"took,omitzero"`
}

// Took is how long the rotation has seen things take, for the estimate. Zero means that it has not seen one.
type Took struct {
	Update      time.Duration `json:"update,omitempty"`
	MasterBoot  time.Duration `json:"masterBoot,omitempty"`
	MasterDrain time.Duration `json:"masterDrain,omitempty"`
	NodeBoot    time.Duration `json:"nodeBoot,omitempty"`
	NodeDrain   time.Duration `json:"nodeDrain,omitempty"`
}

// Or fills in from earlier runs what this one has not seen.
func (t Took) Or(earlier Took) Took {
	return Took{
		cmp.Or(t.Update, earlier.Update), cmp.Or(t.MasterBoot, earlier.MasterBoot), cmp.Or(t.MasterDrain, earlier.MasterDrain),
		cmp.Or(t.NodeBoot, earlier.NodeBoot), cmp.Or(t.NodeDrain, earlier.NodeDrain),
	}
}

// Replacement is a machine that rotator ended.
type Replacement struct {
	Instance string    `json:"instance"`
	Group    string    `json:"group"`
	Master   bool      `json:"master"`
	Phase    string    `json:"phase"`
	At       time.Time `json:"at"`
}

// Check is one row of a proof.
type Check struct {
	Credential string `json:"credential"`
	OldKey     string `json:"oldKey,omitempty"`
	Verifier   string `json:"verifier"`
	Old        string `json:"old"`
	New        string `json:"new"`
	Detail     string `json:"detail,omitempty"`
}

// EarlierPlan is a plan of the same rotation that a rollback or an escalation replaced.
type EarlierPlan struct {
	RotationID  string    `json:"rotationId"`
	PlanID      string    `json:"planId"`
	Strategy    string    `json:"strategy"`
	Rollback    bool      `json:"rollback"`
	Credentials []string  `json:"credentials"`
	Archive     string    `json:"archive,omitempty"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	ReplacedAt  time.Time `json:"replacedAt"`
	Proof       []Check   `json:"proof,omitempty"`
}

// LastEnded is when the latest master, or the latest other machine, was ended.
func (a Audit) LastEnded(master bool) time.Time {
	for _, replaced := range slices.Backward(a.Replaced) {
		if replaced.Master == master {
			return replaced.At
		}
	}
	return time.Time{}
}
