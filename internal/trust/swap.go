package trust

import (
	"fmt"
	"slices"

	"rotator/internal/checkpoint"
	"rotator/internal/kops"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// Swap is one keyset's change, as the steps see it.
type Swap struct {
	Incoming    string   // the key that signs in the end
	Kept        []string // the keys that are trusted in the end
	Outgoing    []string // the keys that are not
	FirstSigner string   // the key that signs until promotion

	direction Direction
}

// Both is every key that is trusted along the way.
func (s Swap) Both() []string { return slices.Concat(s.Kept, s.Outgoing) }

// At returns the signer and the trusted keys at a point of trust.
func (s Swap) At(at phases.Trust) (signer string, trusted []string) {
	switch reached := s.direction.Reached(at); {
	case reached == phases.Staged:
		return s.FirstSigner, s.Both()
	case Promoting(reached):
		return s.Incoming, s.Both()
	}
	return s.Incoming, s.Kept
}

// Lacks says why what a running machine holds of a keyset will not do at a point of trust, or "".
func (s Swap) Lacks(keyset string, held checkpoint.Holding, master bool, at phases.Trust) string {
	at = s.direction.Reached(at)
	// Masters change over at promotion, and nodes one phase later.
	signsWithIncoming := at != phases.Staged && (master || at != phases.Promoted)
	// Masters verify everyone, so they need the outgoing key to the end. A node needs it until it changes over.
	needsOutgoing := !Settled(at) && (master || !signsWithIncoming)
	switch {
	case !slices.Contains(held.Trusted, s.Incoming):
		return "does not trust the incoming " + keyset
	case signsWithIncoming && held.Signer != s.Incoming:
		return "uses the outgoing " + keyset
	case at == phases.Staged && !s.direction.Back && held.Signer == s.Incoming:
		return fmt.Sprintf("uses the incoming %s too early", keyset)
	case Settled(at) && slices.ContainsFunc(held.Trusted, func(id string) bool { return !slices.Contains(s.Kept, id) }):
		return "trusts the outgoing " + keyset
	case needsOutgoing && !slices.Contains(held.Trusted, s.FirstSigner):
		return fmt.Sprintf("lost the outgoing %s too early", keyset)
	}
	return ""
}

// BridgeServes reports whether a running node is as it was before the rotation, and may stay so at a point of trust.
func (s Swap) BridgeServes(held checkpoint.Holding, at phases.Trust) bool {
	if d := s.direction; d.Back { // nothing need be undone on it
		return d.Bridged && held.Signer == s.Incoming && slices.Contains(held.Trusted, s.Incoming) && !Settled(d.Reached(at))
	}
	return s.direction.SparesNodes(at) && held.Signer == s.FirstSigner && slices.Contains(held.Trusted, s.FirstSigner)
}

// Mismatch says how what the next machine would hold differs from exactly what a point of trust prescribes, or "".
func (s Swap) Mismatch(keyset pki.Keyset, held checkpoint.Holding, at phases.Trust) string {
	signer, trusted := s.At(at)
	trusted = slices.DeleteFunc(slices.Clone(trusted), func(id string) bool {
		key, _ := keyset.Key(id)
		return key.Certificate == nil
	})
	switch {
	case held.Signer != signer:
		return "signs with another key of " + keyset.Name
	case held.Trusted != nil && !slices.Equal(publicKeys(keyset, held.Trusted), publicKeys(keyset, trusted)):
		return "trusts other keys of " + keyset.Name
	}
	return ""
}

// publicKeys is for comparing bundles, since a renewed certificate shares its predecessor's key.
func publicKeys(keyset pki.Keyset, ids []string) []string {
	keys := slices.Clone(ids)
	for i, id := range ids {
		if key, _ := keyset.Key(id); key.Certificate != nil {
			keys[i] = string(key.Certificate.RawSubjectPublicKeyInfo)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// AcceptedByMasters is a key that every master accepts now, and those that one may present.
// Masters lag behind the store until they are replaced.
func (s Swap) AcceptedByMasters(state *checkpoint.State) (signer string, roots []string) {
	switch {
	case state.Emergency() && state.Phases.Started(phases.Masters): // a leaked CA vouches for no server
		return s.Incoming, s.Kept
	case state.Emergency() || s.direction.Shortcut == "" && (state.Trust == "" || state.Trust == phases.Staged):
		return s.FirstSigner, s.Both()
	}
	return s.Incoming, s.Both()
}

// ProfileOf says which keys a nodeup config holds, of the keysets that could be read.
func ProfileOf(config kops.NodeupConfig, keysets map[string]pki.Keyset) checkpoint.Profile {
	held := checkpoint.Profile{}
	for name, signer := range config.Signers {
		if keyset, readable := keysets[name]; readable {
			held[name] = checkpoint.Holding{Signer: signer, Trusted: keyset.AnchorsIn([]byte(config.Bundles[name]))}
		}
	}
	return held
}
