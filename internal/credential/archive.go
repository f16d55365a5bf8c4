package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	archiveVersion = 1
	restoreArchive = check.RestoreArchive
)

// archive holds the old and new values of what, unlike a keyset, keeps no history. It is a kOps secret,
// written once before any of them changes, so a repeated step writes the same values and old etcd backups stay readable.
type archive struct {
	Version    int                 `json:"version"`
	Rotation   string              `json:"rotation"`
	Tokens     map[string]pair     `json:"tokens,omitempty"`
	Encryption *archivedEncryption `json:"encryption,omitempty"`
	// Values are those of every other credential, by its name.
	Values map[string]pair `json:"values,omitempty"`
}

// pair is a value before and after the rotation.
type pair struct {
	Old []byte `json:"old"`
	New []byte `json:"new"`
}

func (p pair) sides(direction trust.Direction) (outgoing, incoming []byte) {
	return trust.Sides(direction, p.Old, p.New)
}

// whole names the entries that have all that they need.
func (a *archive) whole() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(a.Tokens)), func(name string) bool {
		return a.Tokens[name].Old == nil || len(a.Tokens[name].New) == 0
	})
	if a.Encryption.whole() {
		names = append(names, kops.EncryptionSecret)
	}
	return append(names, slices.DeleteFunc(slices.Sorted(maps.Keys(a.Values)), func(name string) bool { return len(a.Values[name].New) == 0 })...)
}

// loadArchive returns nil if there is no such kOps secret.
func (s *Scope) loadArchive(ctx context.Context, name string) (*archive, error) {
	object, err := s.cluster().Secret(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	read := &archive{}
	if json.Unmarshal(object.Data, read) != nil || read.Version != archiveVersion {
		return nil, fault.Refused.Errorf("the kOps secret %s is damaged, or a newer rotator wrote it", name).
			WithHint("restore it from the bucket's earlier versions, or use that rotator")
	}
	return read, nil
}

// readArchive leaves the scope's archive nil if there is none. archiveLost says whether that matters.
func (s *Set) readArchive(ctx context.Context) error {
	state, archivers := s.state(), rotated[archiver](s)
	if s.kept != nil || len(archivers) == 0 {
		return nil
	}
	read, err := s.loadArchive(ctx, state.Archive)
	if read == nil {
		return err
	}
	if read.Rotation != state.ID {
		return fault.Refused.Errorf("the kOps secret %s belongs to the rotation %q", state.Archive, read.Rotation).WithHint(restoreArchive)
	}
	expected, whole := slices.Clone(state.Archived), read.whole()
	if expected == nil {
		for _, each := range archivers {
			expected = append(expected, each.entries()...)
		}
	}
	if lacking := slices.DeleteFunc(expected, func(name string) bool { return slices.Contains(whole, name) }); len(lacking) > 0 {
		return fault.Refused.Errorf("the kOps secret %s lacks the values of %s", state.Archive, words.Some(lacking)).WithHint(restoreArchive)
	}
	if err := read.Encryption.derive(); err != nil {
		return err
	}
	s.kept = read
	return nil
}

// archiveLost reports, after readArchive, whether the only record of a credential's other value is gone.
func (s *Scope) archiveLost(of archiver) bool {
	if s.kept != nil || !of.needsArchive() {
		return false
	}
	// An earlier release did not record it, but wrote it with the first keys.
	return s.state().Archived != nil || slices.ContainsFunc(s.Course.Plan, func(phase phases.Phase) bool {
		return phase.Does(phases.WriteKeys) && s.direction().Forward.Done(phase.Name)
	})
}

func (s *Scope) archiveGone() *fault.Error {
	hint := restoreArchive + ", or let --escalate replace the credentials afresh"
	if s.direction().Back && s.Course.Kind == intent.Turning {
		hint = restoreArchive + ", or keep the new credentials"
	}
	return fault.Refused.Errorf("the kOps secret %s, which holds the old and new tokens and encryption keys, has vanished", s.state().Archive).WithHint("%s", hint)
}

// requireArchive fails if the rotation cannot go on with the archive as it is.
func (s *Set) requireArchive(ctx context.Context) error {
	if err := s.readArchive(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(rotated[archiver](s), s.archiveLost) {
		return s.archiveGone()
	}
	return nil
}

func archiveFinding(err error) []finding.Finding {
	switch {
	case err == nil:
		return nil
	case fault.KindOf(err) == fault.Refused:
		return finding.Blocker("archive-lost", fault.HintOf(err), "%v", err).Alone()
	default:
		return finding.Failure("cannot read the rotation's archive", err).Alone()
	}
}

// ensureArchive comes before any change to what it holds. A rollback that finds none has nothing to undo.
func (s *Set) ensureArchive(ctx context.Context) error {
	if err := s.requireArchive(ctx); err != nil {
		return err
	}
	if s.kept == nil && !s.direction().Back && len(rotated[archiver](s)) > 0 {
		if err := s.createArchive(ctx); err != nil {
			return err
		}
	}
	if s.kept == nil || s.state().Archived != nil {
		return nil
	}
	return s.Journal.Save(ctx, func(state *checkpoint.State) { state.Archived = s.kept.whole() })
}

func (s *Set) createArchive(ctx context.Context) error {
	created := &archive{Version: archiveVersion, Rotation: s.state().ID, Tokens: map[string]pair{}, Values: map[string]pair{}}
	for _, each := range rotated[archiver](s) {
		if err := each.archive(ctx, created); err != nil {
			return err
		}
	}
	if err := s.writeArchive(ctx, s.state().Archive, created); err != nil {
		return err
	}
	return s.readArchive(ctx)
}

func (s *Scope) writeArchive(ctx context.Context, name string, created *archive) error {
	data, err := json.Marshal(created)
	if err != nil {
		return fmt.Errorf("encoding the archive: %w", err)
	}
	return s.cluster().WriteSecret(ctx, name, data, store.Absent)
}
