// Package handout makes the credentials that rotator hands out, keeps the record of them,
// and knows when a rotation breaks whoever holds one outside the cluster.
package handout

import (
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

// Rotation is the latest rotation, as holders outside the cluster feel it. The zero value means that there was none.
type Rotation struct {
	Strategy phases.Strategy
	Rollback bool
	// Shortcut is the point of trust to which a rollback goes in its first phase, or "".
	Shortcut phases.Trust
	// Bridged means that a client with only the old CA goes on believing the API servers.
	Bridged     bool
	Credentials []string
	Keys        map[string]Swap // by keyset
	// Started and Ended are zero for the phases that have not.
	Started, Ended map[phases.Name]time.Time
}

// Swap is what a rotation does to a keyset. In a rollback the original key is the incoming one.
type Swap struct {
	Incoming string
	Outgoing []string
}

// RotationOf reads the latest checkpoint, which may be nil.
func RotationOf(state *checkpoint.State) Rotation {
	if state == nil {
		return Rotation{}
	}
	direction := trust.DirectionOf(state)
	r := Rotation{
		Strategy: state.Strategy, Rollback: direction.Back, Shortcut: direction.Shortcut, Bridged: direction.SparesNodes(phases.Promoted), Credentials: state.Credentials,
		Keys: map[string]Swap{}, Started: map[phases.Name]time.Time{}, Ended: map[phases.Name]time.Time{},
	}
	for name, change := range state.Keys {
		swap := direction.Swap(change)
		r.Keys[name] = Swap{Incoming: swap.Incoming, Outgoing: swap.Outgoing}
	}
	for _, phase := range state.Phases {
		r.Started[phase.Name], r.Ended[phase.Name] = phase.StartedAt, phase.FinishedAt
	}
	return r
}

// Rotates reports whether the rotation is of this credential.
func (r Rotation) Rotates(credential string) bool { return slices.Contains(r.Credentials, credential) }

// Drops reports whether the rotation distrusts this key.
func (r Rotation) Drops(keyset, id string) bool { return slices.Contains(r.Keys[keyset].Outgoing, id) }

// Switch is the phase in which API servers begin to sign with the incoming keys.
func (r Rotation) Switch() phases.Name { return r.either(phases.Promote) }

// NeedsCA is the phase from which a client must have the incoming CA.
func (r Rotation) NeedsCA() phases.Name {
	if r.Bridged {
		return r.Cutoff()
	}
	return r.Switch()
}

// Revocation is the phase in which token Secrets are reissued.
func (r Rotation) Revocation() phases.Name { return r.either(phases.Reissue) }

// Cutoff is the phase in which API servers stop accepting the outgoing keys.
func (r Rotation) Cutoff() phases.Name { return r.either(phases.Distrust) }

func (r Rotation) either(graceful phases.Name) phases.Name {
	switch {
	case r.Strategy == phases.Emergency:
		return phases.Masters
	case r.Shortcut == phases.Final, r.Shortcut == phases.Promoted && graceful == phases.Promote:
		return phases.Stage
	}
	return graceful
}

// Passed reports whether a phase has ended.
func (r Rotation) Passed(phase phases.Name) bool { return !r.Ended[phase].IsZero() }

// Break is how a rotation ends a kubeconfig.
type Break struct {
	Phase phases.Name
	Cause string
	// Remedy says when one that survives can be printed.
	Remedy string
}

// Breaks says at which phase a kubeconfig stops working, or stopped, if at any.
func (r Rotation) Breaks(record Record) (Break, bool) {
	ca, changesCA := r.Keys[phases.Reaching(phases.PodCA)]
	lacksCA := changesCA && !slices.Contains(record.Trusts, ca.Incoming)
	signedByOutgoing := r.Drops(record.Keyset, record.KeyID)

	found := Break{Remedy: "print another after " + string(phases.Stage)}
	if signedByOutgoing && phases.ReachOf(record.Keyset).Any(phases.PodTokens) || r.Strategy == phases.Emergency {
		found.Remedy = "print another after " + string(r.Switch())
	}
	switch {
	case lacksCA && (!signedByOutgoing || !r.Passed(r.NeedsCA())): // later, its holder may have added the CA
		found.Phase, found.Cause = r.NeedsCA(), "it lacks the incoming CA"
	case signedByOutgoing:
		found.Phase, found.Cause = r.Cutoff(), "the outgoing "+record.Keyset+" key signed it"
	default:
		return Break{}, false
	}
	return found, true
}
