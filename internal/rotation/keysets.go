package rotation

import (
	"context"
	"slices"
	"sync"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/wait"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

func (r *Run) readKeysets(ctx context.Context, names []string) (map[string]kops.StoredKeyset, error) {
	var mu sync.Mutex
	stored := map[string]kops.StoredKeyset{}
	err := wait.Each(ctx, names, func(name string) error {
		read, err := r.edges.Cluster.Keyset(ctx, name)
		mu.Lock()
		defer mu.Unlock()
		stored[name] = read
		return err
	})
	return stored, err
}

// writeKeysets writes those that are not as they should be at a point of trust.
func (r *Run) writeKeysets(ctx context.Context, names []string, trust phases.Trust) error {
	stored, err := r.readKeysets(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		read := stored[name]
		edited, err := r.arrange(read.Keyset, trust)
		if err != nil {
			return err
		}
		if !edited.SameTrust(read.Keyset) {
			if err := r.edges.Cluster.WriteKeyset(ctx, read, edited); err != nil {
				return err
			}
			r.edges.Progress.Info("wrote the keyset " + name)
		}
		r.keysets[name] = edited
	}
	return nil
}

// arrange returns a keyset as it should be at a point of trust.
func (r *Run) arrange(keyset pki.Keyset, trust phases.Trust) (pki.Keyset, error) {
	change, s := r.state.Keys[keyset.Name], r.state.swap(keyset.Name)
	for _, id := range keyset.TrustedIDs() {
		if !slices.Contains(s.both(), id) && r.state.Strategy == phases.Graceful {
			return keyset, fault.Refused.Errorf("%s trusts key %s, which someone added during the rotation", keyset.Name, id).
				WithHint("if nothing uses it, run `kops distrust keypair %s %s`; then run the same command again", keyset.Name, id)
		}
	}
	if _, exists := keyset.Key(change.New); !exists && r.state.Rollback == nil {
		key, err := r.newKey(keyset.Name, change)
		if err != nil {
			return keyset, err
		}
		keyset = keyset.Add(key)
	}
	signer, trusted := s.at(trust)
	edited, err := keyset.Arrange(signer, trusted, time.Now())
	if err != nil {
		return keyset, fault.Refused.Errorf("%w", err).WithHint("restore the keyset from the bucket's earlier versions")
	}
	return edited, nil
}

func (r *Run) newKey(keyset string, change keyChange) (pki.Key, error) {
	// Once machines may hold the key, a second one under its ID would lock them out.
	if first := r.state.Phases[0]; !first.FinishedAt.IsZero() || r.state.anyProfileTrusts(keyset, change.New) {
		return pki.Key{}, fault.Refused.Errorf("key %s has vanished from %s", change.New, keyset).
			WithHint("restore the keyset from the bucket's earlier versions")
	}
	if change.Own == "" {
		return r.edges.NewKey(keyset, change.New)
	}
	key, given := r.options.OwnKeys[keyset]
	if !given {
		return key, fault.Usage.Errorf("the rotation began with your own keypair for %s, which is not stored yet", keyset).
			WithHint("pass the same --keypair again")
	}
	key.ID = change.New
	return key, nil
}

func (c *checkpoint) anyProfileTrusts(keyset, id string) bool {
	for _, profile := range c.Profiles {
		if slices.Contains(profile[keyset].Trusted, id) {
			return true
		}
	}
	return false
}
