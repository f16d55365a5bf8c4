package credential

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

const aesKeyLength = 32

// encryptionKey encrypts objects in etcd. It is added second everywhere, then made first, then every
// object is rewritten, and then the old key goes. Masters read it live as they boot.
type encryptionKey struct {
	*Scope
	written Cutoff
}

var encryptionKeyKind = kind{
	name: phases.EncryptionKey,
	find: func(ctx context.Context, s *Scope) []string {
		if !s.cluster().Spec.EncryptionConfig {
			return nil
		}
		resources, err := s.encryptedResources(ctx)
		s.Store.NoteUnreadable(err)
		return only(phases.EncryptionKey, len(resources) > 0)
	},
	open: func(s *Scope, _ string) credential {
		return &encryptionKey{Scope: s, written: Cutoff{Reason: oldSecretsAtBoot}}
	},
}

func (*encryptionKey) describe() description {
	return description{name: phases.EncryptionKey, reach: phases.Encrypts, changesTemplates: true, revives: "the old key, which encrypts every object again"}
}

func (e *encryptionKey) archiveNote() string {
	where := "a kOps secret named rotator-archive-*"
	if e.namesAreFixed() {
		where = "the kOps secret " + e.state().Archive
	}
	return "the old key is kept, for earlier etcd backups, in " + where
}

type archivedEncryption struct {
	OldConfig []byte `json:"oldConfig"`
	KeyName   string `json:"newKeyName"`
	Key       []byte `json:"newKey"`

	// configs are OldConfig with the new key in each place.
	configs map[kops.KeyPlace][]byte
}

func (a *archivedEncryption) whole() bool {
	return a != nil && len(a.OldConfig) > 0 && a.KeyName != "" && len(a.Key) == aesKeyLength
}

func (a *archivedEncryption) derive() (err error) {
	if a == nil {
		return nil
	}
	a.configs = map[kops.KeyPlace][]byte{}
	for _, place := range []kops.KeyPlace{kops.ReadsOnly, kops.Writes, kops.Alone} {
		if a.configs[place], err = kops.WithEncryptionKey(a.OldConfig, kops.EncryptionKey{Name: a.KeyName, Secret: a.Key}, place); err != nil {
			return err
		}
	}
	return nil
}

// at is the EncryptionConfiguration for a point of trust.
func (a *archivedEncryption) at(direction trust.Direction, at phases.Trust) []byte {
	newAlone, newWrites, oldWrites := a.configs[kops.Alone], a.configs[kops.Writes], a.configs[kops.ReadsOnly]
	_, incomingAlone := trust.Sides(direction, a.OldConfig, newAlone)
	outgoingWrites, incomingWrites := trust.Sides(direction, oldWrites, newWrites)
	switch at = direction.Reached(at); {
	case at == phases.Final:
		return incomingAlone
	case at == phases.Staged && direction.OutgoingSigned:
		return outgoingWrites
	}
	return incomingWrites
}

func (a *archivedEncryption) made(config []byte) bool {
	return slices.ContainsFunc(append(slices.Collect(maps.Values(a.configs)), a.OldConfig), func(own []byte) bool { return bytes.Equal(own, config) })
}

func (*encryptionKey) entries() []string  { return []string{kops.EncryptionSecret} }
func (*encryptionKey) needsArchive() bool { return true }

func (e *encryptionKey) archive(ctx context.Context, into *archive) error {
	old, err := e.cluster().Secret(ctx, kops.EncryptionSecret)
	if err != nil {
		return err
	}
	into.Encryption = &archivedEncryption{OldConfig: old.Data, KeyName: strings.Replace(e.state().Archive, "-archive", "", 1), Key: make([]byte, aesKeyLength)}
	rand.Read(into.Encryption.Key)
	return nil
}

// config is nil until the key has been archived.
func (e *encryptionKey) config(at phases.Trust) []byte {
	if e.kept == nil || e.kept.Encryption == nil {
		return nil
	}
	return e.kept.Encryption.at(e.direction(), at)
}

func (e *encryptionKey) write(ctx context.Context, at phases.Trust) error {
	config := e.config(at)
	if config == nil {
		return nil
	}
	live, err := e.ensureSecret(ctx, kops.EncryptionSecret, config, func(live []byte) error {
		if e.kept.Encryption.made(live) {
			return nil
		}
		return fault.Refused.Errorf("someone changed the kOps secret %s during the rotation, and overwriting it could lose a key", kops.EncryptionSecret).
			WithHint("restore its previous version, then run the same command again")
	})
	if err == nil {
		e.noteWrite(&e.written, live)
	}
	return err
}

func (e *encryptionKey) reread(ctx context.Context) error {
	if e.config(e.state().Trust) == nil {
		return nil
	}
	live, err := e.cluster().Secret(ctx, kops.EncryptionSecret)
	e.noteWrite(&e.written, live)
	return err
}

func (e *encryptionKey) mismatch(next Boot, at phases.Trust) string {
	if config := e.config(at); config != nil && next.Role.IsMaster() && next.Config.EncryptionHash != kops.EncryptionHash(config) {
		return "names another encryption key"
	}
	return ""
}

func (e *encryptionKey) cutoff(role kops.Role) Cutoff {
	if role.IsMaster() {
		return e.written
	}
	return Cutoff{}
}

func (e *encryptionKey) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	live, err := e.cluster().Secret(ctx, kops.EncryptionSecret)
	if err != nil {
		return nil, err
	}
	final, lost := e.config(phases.Final), e.archiveLost(e)
	neverWritten := final == nil && !lost && !e.direction().Back
	if neverWritten || final != nil && !bytes.Equal(live.Data, final) && e.kept.Encryption.made(live.Data) {
		return []report.Check{{
			Credential: phases.EncryptionKey, Verifier: check.StateStore, Old: report.Accepted, New: report.Unproven,
			Detail: "the kOps secret " + kops.EncryptionSecret + " still has the outgoing key",
		}}, nil
	}
	e.noteWrite(&e.written, live)
	booted, err := w.fromBoot(ctx, e)
	var checks []report.Check
	switch {
	case err != nil:
		return nil, err
	case final != nil && bytes.Equal(live.Data, final):
		checks = e.stored(ctx, w, phases.Final)
	case booted.Old == report.Accepted:
	case lost:
		booted.Detail = e.archiveGone().Error()
	case final != nil:
		booted.Detail = "the kOps secret " + kops.EncryptionSecret + " has changed since the rotation"
	}
	return withBoot(checks, booted), nil
}
