package credential

import (
	"context"
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/wait"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const restoreKeyset = "restore the keyset from the bucket's earlier versions"

// WriteKeysets writes those of some reach that are not as they should be at a point of trust.
// It prepares them all at once, because it runs before every termination, and a new key takes long to make.
func (s *Set) WriteKeysets(ctx context.Context, reach phases.Reach, at phases.Trust) error {
	var edits []*keysetEdit
	for _, name := range s.state().Keysets() {
		if phases.ReachOf(name).Any(reach) {
			edits = append(edits, &keysetEdit{keyset: keyset{Scope: s.Scope, name: name}})
		}
	}
	err := wait.Each(ctx, edits, func(edit *keysetEdit) (err error) {
		if edit.stored, err = s.cluster().Keyset(ctx, edit.name); err == nil {
			edit.wanted, edit.refusal = edit.arrange(edit.stored.Keyset, at)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, edit := range edits {
		if edit.refusal != nil {
			return edit.refusal
		}
		if !edit.wanted.SameTrust(edit.stored.Keyset) {
			if err := s.cluster().WriteKeyset(ctx, edit.stored, edit.wanted); err != nil {
				return err
			}
			s.Progress.Info("wrote the keyset " + edit.name)
		}
		s.Store.Keysets[edit.name] = edit.wanted
	}
	return nil
}

// keysetEdit is a keyset as it is stored, and either how it should be or why it must be left alone.
type keysetEdit struct {
	keyset
	stored  kops.StoredKeyset
	wanted  pki.Keyset
	refusal error
}

// arrange returns the keyset as it should be at a point of trust.
func (k keyset) arrange(keys pki.Keyset, at phases.Trust) (pki.Keyset, error) {
	change, swap := k.state().Keys[k.name], k.swap()
	for _, id := range keys.TrustedIDs() {
		if !slices.Contains(swap.Both(), id) && !k.state().Emergency() {
			return keys, fault.Refused.Errorf("%s trusts key %s, which someone added during the rotation", k.name, id).
				WithHint("if nothing uses it, run `kops distrust keypair %s %s`; then run the same command again", k.name, id)
		}
	}
	if _, exists := keys.Key(change.New); !exists && swap.Incoming == change.New {
		key, err := k.newKey(change)
		if err != nil {
			return keys, err
		}
		keys = keys.Add(key)
	}
	signer, trusted := swap.At(at)
	edited, err := keys.Arrange(signer, trusted, time.Now())
	if err != nil {
		return keys, fault.Refused.Errorf("%w", err).WithHint(restoreKeyset)
	}
	return k.withBridge(edited, at)
}

func (k keyset) newKey(change checkpoint.KeyChange) (pki.Key, error) {
	// Once machines may hold the key, a second one under its ID would lock them out.
	trustsIt := func(held checkpoint.Holding) bool { return slices.Contains(held.Trusted, change.New) }
	if state := k.state(); !state.Phases[0].FinishedAt.IsZero() || state.AnyProfile(k.name, trustsIt) {
		return pki.Key{}, fault.Refused.Errorf("key %s has vanished from %s", change.New, k.name).WithHint(restoreKeyset)
	}
	if change.Own == "" {
		return k.NewKey(k.name, change.New)
	}
	key, given := k.Course.OwnKeys[k.name]
	if !given {
		return key, fault.Usage.Errorf("the rotation began with your own keypair for %s, which is not stored yet", k.name).
			WithHint("pass the same --keypair again")
	}
	key.ID = change.New
	return key, nil
}
