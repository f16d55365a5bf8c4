package rotation

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/exit"
	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	archiveVersion = 1
	tokenLength    = 32
	aesKeyLength   = 32
)

// archive holds the old and new values of kOps' secrets, which unlike keysets
// keep no history. It is a kOps secret itself, written once before any of them
// changes, so a repeated step writes the same values and old etcd backups stay readable.
type archive struct {
	Version    int                      `json:"version"`
	Rotation   string                   `json:"rotation"`
	Tokens     map[string]archivedToken `json:"tokens,omitempty"`
	Encryption *archivedEncryption      `json:"encryption,omitempty"`
}

type archivedToken struct {
	Old []byte `json:"old"`
	New []byte `json:"new"`
}

type archivedEncryption struct {
	OldConfig []byte `json:"oldConfig"`
	KeyName   string `json:"newKeyName"`
	Key       []byte `json:"newKey"`

	// configs are OldConfig with the new key in each place.
	configs map[kops.KeyPlace][]byte
}

// readArchive leaves r.archive nil if the rotation has not written one.
func (r *Run) readArchive(ctx context.Context) error {
	if r.archive != nil || !r.state.rotates(phases.Tokens) && !r.state.rotates(phases.EncryptionKey) {
		return nil
	}
	object, err := r.edges.Cluster.Secret(ctx, r.state.Archive)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	read := &archive{}
	if json.Unmarshal(object.Data, read) != nil || read.Version != archiveVersion {
		return exit.Refused.Errorf("the kOps secret %s is damaged, or a newer rotator wrote it", r.state.Archive).
			WithHint("restore it from the bucket's earlier versions, or use that rotator")
	}
	if encryption := read.Encryption; encryption != nil {
		encryption.configs = map[kops.KeyPlace][]byte{}
		for _, place := range []kops.KeyPlace{kops.ReadsOnly, kops.Writes, kops.Alone} {
			key := kops.EncryptionKey{Name: encryption.KeyName, Secret: encryption.Key}
			if encryption.configs[place], err = kops.WithEncryptionKey(encryption.OldConfig, key, place); err != nil {
				return err
			}
		}
	}
	r.archive = read
	return nil
}

func (r *Run) createArchive(ctx context.Context) error {
	// A second archive would take the new values for the old.
	if r.state.done(r.state.Phases[0].Name) && r.state.rotates(phases.EncryptionKey) {
		return exit.Refused.Errorf("the kOps secret %s, which holds the encryption keys, has vanished", r.state.Archive).
			WithHint("restore it from the bucket's earlier versions")
	}
	created := archive{Version: archiveVersion, Rotation: r.state.ID, Tokens: map[string]archivedToken{}}
	if r.state.rotates(phases.Tokens) {
		for _, name := range kops.StaticTokens {
			switch old, err := r.edges.Cluster.Secret(ctx, name); {
			case err == nil:
				created.Tokens[name] = archivedToken{old.Data, []byte((rand.Text() + rand.Text())[:tokenLength])}
			case !errors.Is(err, store.ErrNotFound):
				return err
			}
		}
	}
	if r.state.rotates(phases.EncryptionKey) {
		old, err := r.edges.Cluster.Secret(ctx, kops.EncryptionSecret)
		if err != nil {
			return err
		}
		created.Encryption = &archivedEncryption{OldConfig: old.Data, KeyName: strings.Replace(r.state.Archive, "-archive", "", 1), Key: make([]byte, aesKeyLength)}
		rand.Read(created.Encryption.Key)
	}
	data, err := json.Marshal(created)
	if err != nil {
		return fmt.Errorf("encoding the archive: %w", err)
	}
	if err := r.edges.Cluster.WriteSecret(ctx, r.state.Archive, data, store.Absent); err != nil {
		return err
	}
	return r.readArchive(ctx)
}

// encryptionConfig is the EncryptionConfiguration for a point of trust, or nil if it is not rotated.
func (r *Run) encryptionConfig(trust phases.Trust) []byte {
	if r.archive == nil || r.archive.Encryption == nil {
		return nil
	}
	encryption, back := r.archive.Encryption, r.state.Rollback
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
	if err := r.readArchive(ctx); err != nil {
		return err
	}
	if r.archive == nil && r.state.Rollback == nil && (r.state.rotates(phases.Tokens) || r.state.rotates(phases.EncryptionKey)) {
		if err := r.createArchive(ctx); err != nil {
			return err
		}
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
		return live, exit.Refused.Errorf("someone changed the kOps secret %s during the rotation, and overwriting it could lose a key", name).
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

func (r *Run) encryptedResources(ctx context.Context) ([]string, error) {
	config, err := r.edges.Cluster.Secret(ctx, kops.EncryptionSecret)
	if err != nil {
		return nil, err
	}
	return kops.EncryptedResources(config.Data)
}

// rewriteEncrypted stores every covered object under the key that masters now write with.
func (r *Run) rewriteEncrypted(ctx context.Context) error {
	if r.state.Marks.Rewritten {
		return nil
	}
	resources, err := r.encryptedResources(ctx)
	if err != nil {
		return err
	}
	count, err := r.edges.Kube.Rewrite(ctx, resources)
	if err != nil {
		return err
	}
	r.edges.Progress.Info(fmt.Sprintf("rewrote %s (%s)", words.Count(count, "object"), strings.Join(resources, ", ")))
	return r.journal.save(ctx, func(state *checkpoint) { state.Marks.Rewritten = true })
}
