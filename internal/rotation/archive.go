package rotation

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	archiveVersion = 1
	tokenLength    = 32
	aesKeyLength   = 32

	restoreArchive = "restore that secret from the bucket's earlier versions"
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

// secrets names the kOps secrets of which it has both values.
func (a *archive) secrets() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(a.Tokens)), func(name string) bool {
		return a.Tokens[name].Old == nil || len(a.Tokens[name].New) == 0
	})
	if e := a.Encryption; e != nil && len(e.OldConfig) > 0 && e.KeyName != "" && len(e.Key) == aesKeyLength {
		names = append(names, kops.EncryptionSecret)
	}
	return names
}

func (c *checkpoint) keepsArchive() bool {
	return c.rotates(phases.Tokens) || c.rotates(phases.EncryptionKey)
}

// secretsToArchive goes by the store where the checkpoint does not say.
func (r *Run) secretsToArchive() (names []string) {
	if r.state.Archived != nil {
		return r.state.Archived
	}
	if r.state.rotates(phases.Tokens) {
		names = slices.Clone(r.staticTokenNames)
	}
	if r.state.rotates(phases.EncryptionKey) {
		names = append(names, kops.EncryptionSecret)
	}
	return names
}

// readArchive leaves r.archive nil if there is none. archiveLost says whether that matters.
func (r *Run) readArchive(ctx context.Context) error {
	if r.archive != nil || !r.state.keepsArchive() {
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
		return fault.Refused.Errorf("the kOps secret %s is damaged, or a newer rotator wrote it", r.state.Archive).
			WithHint("restore it from the bucket's earlier versions, or use that rotator")
	}
	if read.Rotation != r.state.ID {
		return fault.Refused.Errorf("the kOps secret %s belongs to the rotation %q", r.state.Archive, read.Rotation).WithHint(restoreArchive)
	}
	whole := read.secrets()
	if lacking := slices.DeleteFunc(slices.Clone(r.secretsToArchive()), func(name string) bool { return slices.Contains(whole, name) }); len(lacking) > 0 {
		return fault.Refused.Errorf("the kOps secret %s lacks the values of %s", r.state.Archive, words.Some(lacking)).WithHint(restoreArchive)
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

// archiveLost reports, after readArchive, whether the only record of a credential's other value is gone.
// While the static tokens have not changed, a second archive serves as well as the first.
func (r *Run) archiveLost(credential string) bool {
	state := r.state
	if r.archive != nil || !state.rotates(credential) {
		return false
	}
	forward := func(name phases.Name) phaseRecord {
		if state.Rollback != nil {
			return state.earlierPhase(name)
		}
		return *state.phase(name)
	}
	// An earlier release did not record it, but wrote it with the first keys.
	written := state.Archived != nil || slices.ContainsFunc(r.Plan, func(phase phases.Phase) bool {
		return phase.Does(phases.WriteKeys) && !forward(phase.Name).FinishedAt.IsZero()
	})
	tokensChanged := state.Strategy == phases.Emergency || !forward(phases.Distrust).StartedAt.IsZero()
	return written && (credential == phases.EncryptionKey || tokensChanged)
}

func (r *Run) archiveGone() *fault.Error {
	hint := restoreArchive + ", or let --escalate replace the credentials afresh"
	if r.state.Rollback != nil && r.kind == turning {
		hint = restoreArchive + ", or keep the new credentials"
	}
	return fault.Refused.Errorf("the kOps secret %s, which holds the old and new tokens and encryption keys, has vanished", r.state.Archive).WithHint("%s", hint)
}

// requireArchive fails if the rotation cannot go on with the archive as it is.
func (r *Run) requireArchive(ctx context.Context) error {
	if err := r.readArchive(ctx); err != nil {
		return err
	}
	if r.archiveLost(phases.Tokens) || r.archiveLost(phases.EncryptionKey) {
		return r.archiveGone()
	}
	return nil
}

func (r *Run) checkArchive(ctx context.Context) []finding {
	switch err := r.requireArchive(ctx); {
	case err == nil:
		return nil
	case fault.KindOf(err) == fault.Refused:
		return []finding{blocker("archive-lost", fault.HintOf(err), "%v", err)}
	default:
		return []finding{failure("cannot read the rotation's archive", err)}
	}
}

// ensureArchive comes before any change to a kOps secret.
func (r *Run) ensureArchive(ctx context.Context) error {
	if err := r.requireArchive(ctx); err != nil {
		return err
	}
	if r.archive == nil && r.state.Rollback == nil && r.state.keepsArchive() {
		if err := r.createArchive(ctx); err != nil {
			return err
		}
	}
	if r.archive == nil || r.state.Archived != nil {
		return nil
	}
	return r.journal.save(ctx, func(state *checkpoint) { state.Archived = r.archive.secrets() })
}

func (r *Run) createArchive(ctx context.Context) error {
	created := archive{Version: archiveVersion, Rotation: r.state.ID, Tokens: map[string]archivedToken{}}
	for _, name := range r.secretsToArchive() {
		old, err := r.edges.Cluster.Secret(ctx, name)
		if err != nil {
			return err
		}
		if name != kops.EncryptionSecret {
			created.Tokens[name] = archivedToken{append([]byte{}, old.Data...), []byte((rand.Text() + rand.Text())[:tokenLength])}
			continue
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
