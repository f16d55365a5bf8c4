package credential

import (
	"context"
	"slices"

	"rotator/internal/checkpoint"
	"rotator/internal/copies"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// keyset is what all of kOps' keysets have in common.
type keyset struct {
	*Scope
	name string
	// inUserData is set where a node's bundle is in its user data, and not in its nodeup config.
	inUserData bool
}

// keysetKind is the line of the table for a keyset with a file of its own.
func keysetKind(name string, open func(keyset) credential) kind {
	return kind{
		name: name,
		find: func(_ context.Context, s *Scope) []string {
			return only(name, slices.Contains(s.Store.KeysetNames, name))
		},
		open: func(s *Scope, name string) credential { return open(keyset{Scope: s, name: name}) },
	}
}

func (k keyset) describe() description {
	return description{
		name: k.name, reach: phases.ReachOf(k.name), changesTemplates: true,
		revives: "its old key, and all that it ever signed and that has not expired",
	}
}

// keys is the keyset as it was last read.
func (k keyset) keys() pki.Keyset      { return k.Store.Keysets[k.name] }
func (k keyset) key(id string) pki.Key { return k.Store.Key(k.name, id) }
func (k keyset) swap() trust.Swap      { return k.direction().Swap(k.state().Keys[k.name]) }
func (k keyset) incoming() pki.Key     { return k.key(k.swap().Incoming) }
func (k keyset) outgoing() []pki.Key   { return k.keys().Select(k.swap().Outgoing) }

func (k keyset) holding(boot Boot) (held checkpoint.Holding, holds bool) {
	held, holds = boot.Profile[k.name]
	if k.inUserData && len(boot.RootCAs) > 0 {
		held.Trusted, holds = k.keys().AnchorsIn(boot.RootCAs), true
	}
	return held, holds
}

func (k keyset) stale(boot Boot, at phases.Trust) string {
	switch {
	case boot.Profile != nil:
	case !trust.Holds(boot.Role, phases.ReachOf(k.name)):
		return ""
	case boot.Flaw != nil:
		return "holds keys that cannot be told, because " + boot.Flaw.Error()
	default:
		return "booted from a configuration that is gone"
	}
	if held, holds := k.holding(boot); holds && (!boot.RunningNode || !k.swap().BridgeServes(held, at)) {
		return k.swap().Lacks(k.name, held, boot.Role.IsMaster(), at)
	}
	return ""
}

func (k keyset) mismatch(next Boot, at phases.Trust) string {
	if next.Role == kops.Node {
		at = trust.OfNextNode(at, k.state().NodeRolls)
	}
	if held, holds := k.holding(next); holds {
		return k.swap().Mismatch(k.keys(), held, at)
	}
	return ""
}

func (k keyset) addTo(_ context.Context, search *copies.Search) error {
	search.Changes = append(search.Changes, copies.Change{
		Outgoing: pki.Keyset{Name: k.name, Keys: k.outgoing()}, Incoming: k.incoming(), SignsTokens: phases.ReachOf(k.name).Any(phases.PodTokens),
	})
	return nil
}

func (k keyset) keyReports() (keys []report.Key) {
	change := k.state().Keys[k.name]
	for _, id := range change.Old {
		keys = append(keys, k.keyReport(id, report.RoleOld))
	}
	return append(keys, k.keyReport(change.New, report.RoleNew))
}

func (k keyset) keyReport(id, role string) report.Key {
	keys, read := k.Store.Keysets[k.name]
	key, exists := keys.Key(id)
	described := report.Key{ID: id, Role: role, State: report.KeyDistrusted}
	switch {
	case !read:
		described.State = report.KeyUnknown
	case !exists:
		described.State, key = report.KeyPlanned, k.Course.OwnKeys[k.name]
		if !k.namesAreFixed() {
			described.ID = ""
		}
	case id == keys.PrimaryID:
		described.State = report.KeySigning
	case key.Trusted():
		described.State = report.KeyTrusted
	}
	if key.Certificate != nil {
		described.ExpiresAt = key.Certificate.NotAfter.UTC()
	}
	return described
}
