package rotation

import (
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// swap is a keyChange as the steps see it. A rollback differs from a rotation only here.
type swap struct {
	to     string   // the key that signs in the end
	keep   []string // the keys that are trusted in the end
	drop   []string // the keys that are not
	signer string   // the key that signs until promotion
	// shortcut is a point of trust to which a rollback goes at once, or "".
	shortcut phases.Trust
}

func (c *checkpoint) swap(keyset string) swap {
	change := c.Keys[keyset]
	if c.Rollback == nil {
		return swap{to: change.New, keep: []string{change.New}, drop: change.Old, signer: change.From}
	}
	back := swap{to: change.From, keep: change.Old, drop: []string{change.New}, signer: change.From, shortcut: c.shortcut()}
	if c.Rollback.Promoted {
		back.signer = change.New
	}
	return back
}

// shortcut is for a rollback from inside stage or promote, where a master may have been unable to boot
// with the new keys. Retracing the steps would need that master, and neither shortcut refuses anyone.
func (c *checkpoint) shortcut() phases.Trust {
	switch {
	case c.Rollback == nil:
		return ""
	case !c.Rollback.Promoted && c.earlierPhase(phases.Stage).FinishedAt.IsZero():
		return phases.Final // the new keys have signed nothing
	case c.Rollback.Promoted && c.earlierPhase(phases.Promote).FinishedAt.IsZero():
		return phases.Promoted // everyone still trusts the original keys
	}
	return ""
}

// beyond is the point of trust that a step reaches when a shortcut is taken.
func beyond(trust, shortcut phases.Trust) phases.Trust {
	if shortcut == phases.Final || shortcut != "" && trust == phases.Staged {
		return shortcut
	}
	return trust
}

func (c *checkpoint) keysetNames() []string { return slices.Sorted(maps.Keys(c.Keys)) }

func (s swap) both() []string { return slices.Concat(s.keep, s.drop) }

// at returns the signer and the trusted keys at a point of trust.
func (s swap) at(trust phases.Trust) (signer string, trusted []string) {
	switch beyond(trust, s.shortcut) {
	case phases.Staged:
		return s.signer, s.both()
	case phases.Promoted, phases.NodesNarrowed:
		return s.to, s.both()
	}
	return s.to, s.keep
}

// profile is what a machine booted with, by keyset.
type profile map[string]holding

type holding struct {
	Signer  string   `json:"signer"`
	Trusted []string `json:"trusted,omitempty"`
}

// lacks says why what a machine holds of a keyset will not do at a point of trust, or "".
func (c *checkpoint) lacks(keyset string, held holding, role kops.Role, trust phases.Trust) string {
	s := c.swap(keyset)
	trust = beyond(trust, s.shortcut)
	final := trust == phases.Final || trust == phases.Regenerated
	// Masters change over at promotion, and nodes one phase later.
	signsWithIncoming := trust != phases.Staged && (role.IsMaster() || trust != phases.Promoted)
	// Masters verify everyone, so they need the outgoing key to the end. A node needs it until it changes over.
	needsOutgoing := !final && (role.IsMaster() || !signsWithIncoming)
	switch {
	case !slices.Contains(held.Trusted, s.to):
		return "does not trust the incoming " + keyset
	case signsWithIncoming && held.Signer != s.to:
		return "uses the outgoing " + keyset
	case trust == phases.Staged && c.Rollback == nil && held.Signer == s.to:
		return fmt.Sprintf("uses the incoming %s too early", keyset)
	case final && slices.ContainsFunc(held.Trusted, func(id string) bool { return !slices.Contains(s.keep, id) }):
		return "trusts the outgoing " + keyset
	case needsOutgoing && !slices.Contains(held.Trusted, s.signer):
		return fmt.Sprintf("lost the outgoing %s too early", keyset)
	}
	return ""
}

func (c *checkpoint) newKeyEverSigned(keyset string) bool {
	for _, profile := range c.Profiles {
		if change, rotated := c.Keys[keyset]; rotated && profile[keyset].Signer == change.New {
			return true
		}
	}
	return false
}

// key returns a key of a keyset as last read.
func (r *Run) key(keyset, id string) pki.Key {
	key, _ := r.keysets[keyset].Key(id)
	return key
}
