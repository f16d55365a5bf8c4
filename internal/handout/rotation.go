// Package handout makes the credentials that rotator hands out, keeps the record of them,
// and knows when a rotation breaks whoever holds one outside the cluster.
package handout

import (
	"slices"
	"time"

	"rotator/pkg/phases"
)

// Rotation is the latest rotation, as holders outside the cluster feel it. The zero value means that there was none.
type Rotation struct {
	Strategy    phases.Strategy
	Rollback    bool
	Credentials []string
	Keys        map[string]Swap // by keyset
	// Started and Ended hold only the phases that have.
	Started, Ended map[phases.Name]time.Time
}

// Swap is what a rotation does to a keyset. In a rollback the original key is the incoming one.
type Swap struct {
	Incoming string
	Outgoing []string
}

// Rotates reports whether the rotation is of this credential.
func (r Rotation) Rotates(credential string) bool { return slices.Contains(r.Credentials, credential) }

// Drops reports whether the rotation distrusts this key.
func (r Rotation) Drops(keyset, id string) bool { return slices.Contains(r.Keys[keyset].Outgoing, id) }

// Switch is the phase in which API servers begin to sign with the incoming keys.
func (r Rotation) Switch() phases.Name { return r.either(phases.Promote) }

// Revocation is the phase in which token Secrets are reissued.
func (r Rotation) Revocation() phases.Name { return r.either(phases.Reissue) }

// Cutoff is the phase in which API servers stop accepting the outgoing keys.
func (r Rotation) Cutoff() phases.Name { return r.either(phases.Distrust) }

func (r Rotation) either(graceful phases.Name) phases.Name {
	if r.Strategy == phases.Emergency {
		return phases.Masters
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
	ca, changesCA := r.Keys[phases.KubernetesCA]
	lacksCA := changesCA && !slices.Contains(record.Trusts, ca.Incoming)
	signedByOutgoing := r.Drops(record.Keyset, record.KeyID)

	found := Break{Remedy: "print another after " + string(phases.Stage)}
	if signedByOutgoing && record.Keyset == phases.ServiceAccount || r.Strategy == phases.Emergency {
		found.Remedy = "print another after " + string(r.Switch())
	}
	switch {
	case lacksCA:
		found.Phase, found.Cause = r.Switch(), "it lacks the incoming CA"
	case signedByOutgoing:
		found.Phase, found.Cause = r.Cutoff(), "the outgoing "+record.Keyset+" key signed it"
	default:
		return Break{}, false
	}
	return found, true
}
