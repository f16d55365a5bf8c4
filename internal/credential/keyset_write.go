package credential

import (
	"context"
	"slices"
	"sync"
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
// It reads them all at once, because it runs before every termination.
func (s *Set) WriteKeysets(ctx context.Context, reach phases.Reach, at phases.Trust) error {
	names := slices.DeleteFunc(s.state().Keysets(), func(name string) bool { return !phases.ReachOf(name).Any(reach) })
	var mu sync.Mutex
	stored := map[string]kops.StoredKeyset{}
	err := wait.Each(ctx, names, func(name string) error {
		read, err := s.cluster().Keyset(ctx, name)
		mu.Lock()
		defer mu.Unlock()
		stored[name] = read
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		read := stored[name]
		edited, err := keyset{Scope: s.Scope, name: name}.arrange(read.Keyset, at)
		if err != nil {
			return err
		}
		if !edited.SameTrust(read.Keyset) {
			if err := s.cluster().WriteKeyset(ctx, read, edited); err != nil {
				return err
			}
			s.Progress.Info("wrote the keyset " + name)
		}
		s.Store.Keysets[name] = edited
	}
	return nil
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
