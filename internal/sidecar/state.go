package sidecar

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	stateFile    = "..rotator-state.json"
	stateVersion = 1
)

// state is what the program is known to have been told. On disk, it lets a
// sidecar that was killed send the notice that it still owed.
type state struct {
	Version int               `json:"version"`
	Key     string            `json:"key"`
	Digests map[string]string `json:"digests"`
	Owed    []string          `json:"owed,omitempty"`
}

func newState(files Files) *state {
	s := &state{Version: stateVersion, Key: rand.Text()}
	s.advance(files)
	return s
}

// loadState returns nil when dir has no state that this version can read.
func loadState(dir string) *state {
	if dir == "" {
		return nil
	}
	var s state
	content, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil || json.Unmarshal(content, &s) != nil || s.Version != stateVersion {
		return nil
	}
	return &s
}

func (s *state) save(dir string) error {
	if dir == "" {
		return nil
	}
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if err := publishFile(path, content, 0o600); err != nil {
		// An outdated state could hide a change from the next run. With none, it announces every key.
		_ = os.Remove(path)
		return fmt.Errorf("cannot remember what is owed: %w", err)
	}
	return nil
}

// advance takes the files as current, and returns the keys that were added, changed or removed.
func (s *state) advance(files Files) []string {
	var changed []string
	digests := make(map[string]string, len(files))
	for key, value := range files {
		mac := hmac.New(sha256.New, []byte(s.Key))
		mac.Write(value)
		digests[key] = hex.EncodeToString(mac.Sum(nil))
		if digests[key] != s.Digests[key] {
			changed = append(changed, key)
		}
		delete(s.Digests, key)
	}
	changed = slices.AppendSeq(changed, maps.Keys(s.Digests))
	s.Digests = digests
	return changed
}
