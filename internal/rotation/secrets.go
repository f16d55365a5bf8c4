package rotation

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

// encryptionConfig is the EncryptionConfiguration for a point of trust, or nil if it is not rotated.
func (r *Run) encryptionConfig(trust phases.Trust) []byte {
	if r.archive == nil || r.archive.Encryption == nil {
		return nil
	}
	encryption, back := r.archive.Encryption, r.state.Rollback
	trust = beyond(trust, r.state.shortcut())
	switch {
	case back != nil && trust == phases.Final:
		return encryption.OldConfig
	case back != nil && back.Promoted && trust == phases.Staged:
		return encryption.configs[kops.Writes]
	case back != nil || trust == phases.Staged:
		return encryption.configs[kops.ReadsOnly]
	case trust == phases.Final:
		return encryption.configs[kops.Alone]
	}
	return encryption.configs[kops.Writes]
}

func (r *Run) encryptionHash(trust phases.Trust) string {
	if config := r.encryptionConfig(trust); config != nil {
		return kops.EncryptionHash(config)
	}
	return ""
}

// wantedSecrets is the values that kOps' secrets should have at a point of trust.
func (r *Run) wantedSecrets(trust phases.Trust) map[string][]byte {
	wanted := map[string][]byte{}
	if config := r.encryptionConfig(trust); config != nil {
		wanted[kops.EncryptionSecret] = config
	}
	if r.archive != nil && (trust == phases.Final || trust == phases.Regenerated) {
		for name, token := range r.archive.Tokens {
			_, wanted[name] = r.staticTokens(token)
		}
	}
	return wanted
}

func (r *Run) writeSecrets(ctx context.Context, trust phases.Trust) error {
	if err := r.ensureArchive(ctx); err != nil {
		return err
	}
	wanted := r.wantedSecrets(trust)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		live, err := r.edges.Cluster.Secret(ctx, name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if !bytes.Equal(live.Data, wanted[name]) {
			if live, err = r.replaceSecret(ctx, name, live, wanted[name]); err != nil {
				return err
			}
		}
		r.noteWrite(name, live.ModifiedAt)
	}
	return nil
}

func (r *Run) replaceSecret(ctx context.Context, name string, live store.Object, value []byte) (store.Object, error) {
	if name == kops.EncryptionSecret && !r.archive.Encryption.made(live.Data) {
		return live, fault.Refused.Errorf("someone changed the kOps secret %s during the rotation, and overwriting it could lose a key", name).
			WithHint("restore its previous version, then run the same command again")
	}
	if err := r.edges.Cluster.WriteSecret(ctx, name, value, live.Version); err != nil {
		return live, err
	}
	r.edges.Progress.Info("wrote the kOps secret " + name)
	return r.edges.Cluster.Secret(ctx, name)
}

func (e *archivedEncryption) made(config []byte) bool {
	return slices.ContainsFunc(append(slices.Collect(maps.Values(e.configs)), e.OldConfig), func(own []byte) bool { return bytes.Equal(own, config) })
}

// noteWrite follows the secrets that masters read at boot, whatever their template says.
func (r *Run) noteWrite(name string, at time.Time) {
	readAtBoot := name == kops.EncryptionSecret || r.shape.TokenAuthFile
	byThisRotation := !at.Before(r.state.Since)
	if readAtBoot && byThisRotation && at.After(r.secretsWrittenAt) {
		r.secretsWrittenAt, r.secretsSeenAt = at, time.Now()
	}
}
