// Package checkpoint is the stored record of a rotation: its format, and the
// transitions between its states. It does no I/O.
package checkpoint

import (
	"maps"
	"slices"
	"time"

	"rotator/internal/harm"
	"rotator/pkg/phases"
)

// The format's versions. A rotation is stored in the lowest that can hold it, so that
// an earlier release can go on with what it understands, and refuses what it would misread.
const (
	FirstVersion = 1
	// SecondVersion may name credentials that join a rotation only when asked to, and may be bridged.
	SecondVersion = 2
	latestVersion = SecondVersion
)

// State is a rotation's intent and progress. It holds key IDs and never key material.
type State struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	PlanID  string `json:"planId"`
	// Past says of each earlier rotation's ID whether its new keys were kept.
	Past  map[string]bool `json:"past,omitempty"`
	Lease *Lease          `json:"lease,omitempty"`

	Strategy    phases.Strategy `json:"strategy"`
	Credentials []string        `json:"credentials"`
	NodeRolls   int             `json:"nodeRolls"`
	// Bridged means that API servers send a bridge from the old CA, which spares the nodes one of their NodeRolls.
	Bridged bool                 `json:"bridged,omitempty"`
	Keys    map[string]KeyChange `json:"keys"`
	// Files has, by credential, the SHA-256 of the value that the operator supplied.
	Files     map[string]string `json:"files,omitempty"`
	Archive   string            `json:"archive"`
	Archived  []string          `json:"archived,omitempty"` // the entries in it, recorded before any of them changes
	SpecHash  string            `json:"specHash"`
	Rollback  *Rollback         `json:"rollback,omitempty"`
	Escalated bool              `json:"escalated,omitempty"`

	// Since is the store's time when the rotation, or its rollback, began.
	Since time.Time `json:"since"`
	// Trust is where the store and the templates are meant to be. It is recorded before they are written.
	Trust      phases.Trust       `json:"trust,omitempty"`
	Phases     Phases             `json:"phases"`
	Profiles   map[string]Profile `json:"profiles,omitempty"` // by nodeup config hash
	Milestones Milestones         `json:"marks"`
	// Moments are when a credential did something that it cannot read back, under names of its own. A rollback keeps them.
	Moments map[string]time.Time `json:"moments,omitempty"`
	// EtcdKeys has the SHA-256 of the first public key that each member of etcd was seen with, by group/cluster/port. A rollback keeps them.
	EtcdKeys map[string]string `json:"etcdKeys,omitempty"`
	// Launches is what each instance group would boot, keys apart, as the last run accepted it.
	Launches map[string]LaunchDigest `json:"launches,omitempty"`
	// Updating means that an update of node groups may have died halfway, in parts that no template shows.
	Updating bool `json:"updating,omitempty"`
	// Reissuing is the token Secret whose consumers have yet to be restarted.
	Reissuing string `json:"reissuing,omitempty"`
	// The hook has yet to hear of these.
	UnannouncedPhase  phases.Name `json:"unannouncedPhase,omitempty"`
	UnannouncedTokens []string    `json:"unannouncedTokens,omitempty"`

	// Baseline is how well the cluster was, so that no later run takes harm for how it always was.
	Baseline *harm.Record `json:"baseline,omitempty"`

	Audit Audit `json:"audit"`
}

// Lease names the run that may write.
type Lease struct {
	Holder string `json:"holder"`
	ID     string `json:"id"`
	Writes int    `json:"writes"` // makes each renewal a new version
}

// KeyChange is the intent for one keyset. New is recorded before that key exists.
type KeyChange struct {
	From string   `json:"from"` // the key that signed at the start
	Old  []string `json:"old"`  // all that were trusted then
	New  string   `json:"new"`
	Own  string   `json:"own,omitempty"` // the SHA-256 of the operator's certificate
}

// Rollback is how far the rotation had come when it was turned around.
type Rollback struct {
	Promoted bool `json:"promoted"`
}

// Phase is how far one phase has come.
type Phase struct {
	Name       phases.Name `json:"name"`
	StartedAt  time.Time   `json:"startedAt,omitzero"` // once its gate was passed
	FinishedAt time.Time   `json:"finishedAt,omitzero"`
}

// Phases are those of one plan, in order.
type Phases []Phase

// Milestones are what cannot be read back from the cluster. Their times are the API server's.
type Milestones struct {
	RootCA    *time.Time `json:"rootCA,omitempty"` // pods scheduled later read the new CA
	Tokens    *time.Time `json:"tokens,omitempty"` // pods scheduled later got new tokens
	Rewritten bool       `json:"rewritten,omitempty"`
	// ReadBack is missing where an earlier release took a refusal with 404 or 409 for a rewrite.
	ReadBack bool `json:"readBack,omitempty"`
}

// Profile is what a nodeup config holds, by keyset.
type Profile map[string]Holding

// Holding is the key that a machine signs with, and those that it trusts.
type Holding struct {
	Signer  string   `json:"signer"`
	Trusted []string `json:"trusted,omitempty"`
}

// LaunchDigest stands for all but the credentials of what a group would boot.
type LaunchDigest struct {
	Config   string `json:"config"`
	Template string `json:"template,omitempty"`
}

// Get returns a phase, which is empty if the plan lacks it.
func (p Phases) Get(name phases.Name) Phase {
	if i := p.index(name); i >= 0 {
		return p[i]
	}
	return Phase{}
}

func (p Phases) index(name phases.Name) int {
	return slices.IndexFunc(p, func(phase Phase) bool { return phase.Name == name })
}

// Started reports whether a phase's gate has been passed.
func (p Phases) Started(name phases.Name) bool { return !p.Get(name).StartedAt.IsZero() }

// Done reports whether a phase has finished.
func (p Phases) Done(name phases.Name) bool { return !p.Get(name).FinishedAt.IsZero() }

// Next is the first phase that is not done, or "".
func (p Phases) Next() phases.Name {
	for _, phase := range p {
		if phase.FinishedAt.IsZero() {
			return phase.Name
		}
	}
	return ""
}

// Finished reports whether every phase is done.
func (s *State) Finished() bool { return s.Phases.Next() == "" }

// Emergency reports whether the old keys die at once.
func (s *State) Emergency() bool { return s.Strategy == phases.Emergency }

// Rotates reports whether a credential is part of the rotation.
func (s *State) Rotates(credential string) bool { return slices.Contains(s.Credentials, credential) }

// Keysets names the rotated keysets, in order.
func (s *State) Keysets() []string { return slices.Sorted(maps.Keys(s.Keys)) }

// BegunByEscalation tells an emergency that replaced an unfinished plan from one that began as such.
func (s *State) BegunByEscalation() bool {
	return s.Emergency() && (s.Escalated || len(s.Audit.Plans) > 0)
}

// AnyProfile reports whether any nodeup config that was ever seen holds a keyset in this way.
func (s *State) AnyProfile(keyset string, holds func(Holding) bool) bool {
	for _, profile := range s.Profiles {
		if holds(profile[keyset]) {
			return true
		}
	}
	return false
}
