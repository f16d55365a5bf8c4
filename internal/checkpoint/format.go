package checkpoint

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rotator/internal/harm"
	"rotator/pkg/phases"
)

// NewerError is a checkpoint in a format that this release does not know.
type NewerError struct{ Version int }

func (e NewerError) Error() string {
	return fmt.Sprintf("has format version %d, and this rotator reads up to %d", e.Version, latestVersion)
}

var knownTrust = []phases.Trust{"", phases.Staged, phases.Promoted, phases.NodesNarrowed, phases.Regenerated, phases.Final}

// Parse reads the checkpoint of a cluster. It returns a NewerError, or says how the checkpoint is damaged.
func Parse(data []byte, cluster string) (*State, error) {
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > latestVersion {
		return nil, NewerError(header)
	}
	state := &State{}
	if err := json.Unmarshal(data, state); err != nil {
		return nil, err
	}
	if err := state.validate(cluster); err != nil {
		return nil, err
	}
	return state, nil
}

func (s *State) validate(cluster string) error {
	var names []phases.Name
	for _, phase := range s.Phases {
		names = append(names, phase.Name)
	}
	switch {
	case s.Version < FirstVersion || s.ID == "" || s.Archive == "" || len(s.Credentials) == 0:
		return errors.New("it lacks its version, ID or credentials")
	case s.Version != s.LowestVersion():
		return fmt.Errorf("it has format version %d, and its contents call for %d", s.Version, s.LowestVersion())
	case s.Baseline != nil && s.Baseline.Version != harm.RecordVersion:
		return fmt.Errorf("its record of the cluster's health has format version %d", s.Baseline.Version)
	case s.Cluster != cluster:
		return fmt.Errorf("it belongs to the cluster %q", s.Cluster)
	case len(names) == 0 || !slices.Equal(names, s.Strategy.Names()) || !slices.Contains(knownTrust, s.Trust):
		return errors.New("its phases are not those of its strategy")
	}
	for _, name := range s.Credentials {
		if change := s.Keys[name]; phases.IsKeyset(name) && (change.New == "" || !slices.Contains(change.Old, change.From)) {
			return fmt.Errorf("it lacks the key IDs of %s", name)
		}
	}
	return nil
}

// LowestVersion is the one in which the state is stored. The first knows no bridge, and only the credentials that package phases names.
func (s *State) LowestVersion() int {
	if s.Bridged || slices.ContainsFunc(s.Credentials, func(name string) bool { return phases.ReachOf(name) == 0 }) {
		return SecondVersion
	}
	return FirstVersion
}

// Encode is the inverse of Parse.
func (s *State) Encode() ([]byte, error) {
	data, err := json.Marshal(s)
	if err != nil {
		return nil, fmt.Errorf("encoding the checkpoint: %w", err)
	}
	return data, nil
}

// Digest is a short name for a list of facts.
func Digest(facts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(facts, "\n"))))
}

// DigestOfIntent is the plan's ID. It leaves out the new keys' IDs, which differ between a dry
// run and the real one, and counts past rotations, so that one review admits one rotation.
func (s *State) DigestOfIntent() string {
	facts := []string{s.Cluster, string(s.Strategy), fmt.Sprint(len(s.Past))}
	for _, name := range s.Credentials {
		facts = append(facts, name)
		if change, isKeyset := s.Keys[name]; isKeyset {
			facts = append(facts, change.From, change.Own)
			facts = append(facts, change.Old...)
		}
		if file, supplied := s.Files[name]; supplied {
			facts = append(facts, file)
		}
	}
	return Digest(facts...)
}
