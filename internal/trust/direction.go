// Package trust says, for a point of trust, who should present and trust what, and who is stale. It does no I/O.
//
// A checkpoint speaks of old and new keys. The steps speak of outgoing and incoming ones,
// and Direction alone turns the first into the second.
package trust

import (
	"rotator/internal/checkpoint"
	"rotator/pkg/phases"
)

// Direction is the way that a plan goes: from the old keys to the new, or back.
type Direction struct {
	Back bool
	// OutgoingSigned is false only on the way back from keys that were never promoted.
	OutgoingSigned bool
	// Shortcut is a point of trust to which a rollback goes at once, or "".
	Shortcut phases.Trust
	// Bridged means that API servers send a bridge from the old CA for as long as the new one signs.
	Bridged bool
	// Forward is how far the way to the new keys has come, or had come when it was turned around.
	Forward checkpoint.Phases
}

// DirectionOf reads the direction from a checkpoint.
func DirectionOf(state *checkpoint.State) Direction {
	if state.Rollback == nil {
		return Direction{OutgoingSigned: true, Bridged: state.Bridged && !state.Emergency(), Forward: state.Phases}
	}
	d := Direction{Back: true, OutgoingSigned: state.Rollback.Promoted, Bridged: state.Bridged, Forward: state.Audit.Earlier}
	// Inside stage or promote a master may have been unable to boot with the new keys.
	// Retracing the steps would need that master, and neither shortcut refuses anyone.
	switch {
	case !d.OutgoingSigned && !d.Forward.Done(phases.Stage):
		d.Shortcut = phases.Final // the new keys have signed nothing
	case d.OutgoingSigned && !d.Forward.Done(phases.Promote):
		d.Shortcut = phases.Promoted // everyone still trusts the original keys
	}
	return d
}

// Reached is the point of trust that a step really reaches, given the shortcut.
func (d Direction) Reached(at phases.Trust) phases.Trust {
	if d.Shortcut == phases.Final || d.Shortcut != "" && at == phases.Staged {
		return d.Shortcut
	}
	return at
}

// SendsBridge reports whether the store holds the bridge at a point of trust. On the way back it stays
// to the end, because until then a master may boot from a template in which the new CA signs.
func (d Direction) SendsBridge(at phases.Trust) bool {
	if d.Back {
		return d.Bridged && d.OutgoingSigned && !Settled(d.Reached(at))
	}
	return d.Bridged && Promoting(at)
}

// SparesNodes reports whether running nodes and pods may still know only the old CA at a point of trust.
// There is no bridge on the way back, so a rollback spares none that know only the new.
func (d Direction) SparesNodes(at phases.Trust) bool {
	return d.Bridged && !d.Back && (at == phases.Staged || at == phases.Promoted)
}

// Sides says which of a credential's two values goes, and which comes.
func Sides[T any](d Direction, old, next T) (outgoing, incoming T) {
	if d.Back {
		return next, old
	}
	return old, next
}

// Swap turns a keyset's change the right way round.
func (d Direction) Swap(change checkpoint.KeyChange) Swap {
	s := Swap{direction: d, FirstSigner: change.From}
	s.Outgoing, s.Kept = Sides(d, change.Old, []string{change.New})
	outgoingSigner, incoming := Sides(d, change.From, change.New)
	s.Incoming = incoming
	if d.OutgoingSigned {
		s.FirstSigner = outgoingSigner
	}
	return s
}

// Promoting is true from the incoming keys' first signature until the outgoing are distrusted.
func Promoting(at phases.Trust) bool { return at == phases.Promoted || at == phases.NodesNarrowed }

// Settled is true where nothing trusts the outgoing keys any more.
func Settled(at phases.Trust) bool { return at == phases.Final || at == phases.Regenerated }

// Narrows reports whether nodes that boot at this point lose the outgoing CA before masters do.
func Narrows(at phases.Trust, nodeRolls int) bool {
	return at == phases.NodesNarrowed && nodeRolls == 2
}

// OfNextNode is the point of trust by which a node that has yet to boot is judged.
func OfNextNode(at phases.Trust, nodeRolls int) phases.Trust {
	if Narrows(at, nodeRolls) {
		return phases.Final
	}
	return at
}
