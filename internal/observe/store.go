// Package observe is one picture of the state store, the launch templates, the machines and the pods.
// It only reads, and keeps what cannot change.
package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"rotator/internal/kops"
	"rotator/internal/store"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

// Store is what a cluster's state store held when it was last read.
type Store struct {
	Cluster *kops.Cluster
	// KeysetNames has those that machines hold even if the store has lost them, so that the loss is reported.
	KeysetNames []string
	SecretNames []string
	Keysets     map[string]pki.Keyset
	Configs     map[string]kops.NodeupConfig // by instance group
	// Unlisted are keysets and secrets that can be read, though the store's listing lacks them.
	Unlisted []string
	// Unreadable is for preflight to report.
	Unreadable []error

	listedKeysets []string
}

// ReadStore lists what the cluster has, and reads its nodeup configs.
func ReadStore(ctx context.Context, cluster *kops.Cluster) (*Store, error) {
	s := &Store{Cluster: cluster, Keysets: map[string]pki.Keyset{}, Configs: map[string]kops.NodeupConfig{}}
	var err error
	if s.listedKeysets, err = cluster.KeysetNames(ctx); err != nil {
		return nil, err
	}
	if s.SecretNames, err = cluster.SecretNames(ctx); err != nil {
		return nil, err
	}
	s.Unlisted, err = cluster.UnlistedSecrets(ctx, s.SecretNames)
	s.NoteUnreadable(err)
	s.SecretNames = append(s.SecretNames, s.Unlisted...)
	s.NoteUnreadable(s.ReadConfigs(ctx))
	s.KeysetNames = s.listedKeysets
	for _, config := range s.Configs {
		s.KeysetNames = words.Union(s.KeysetNames, slices.Collect(maps.Keys(config.Signers)))
	}
	return s, nil
}

// NoteUnreadable keeps an error, if there is one, so that the rest is still read.
func (s *Store) NoteUnreadable(err error) {
	if err != nil {
		s.Unreadable = append(s.Unreadable, err)
	}
}

// LoadKeyset adds a keyset to the picture, or notes why it cannot.
func (s *Store) LoadKeyset(ctx context.Context, name string) {
	read, err := s.Cluster.Keyset(ctx, name)
	if err != nil {
		s.NoteUnreadable(err)
		return
	}
	s.Keysets[name] = read.Keyset
	if !slices.Contains(s.listedKeysets, name) {
		s.Unlisted = append(s.Unlisted, name)
	}
}

// RequireKeysets fails unless all of these could be read.
func (s *Store) RequireKeysets(names ...string) error {
	for _, name := range names {
		if _, read := s.Keysets[name]; !read {
			return errors.Join(s.Unreadable...)
		}
	}
	return nil
}

// Key returns a key of a keyset, which is empty if there is none.
func (s *Store) Key(keyset, id string) pki.Key {
	key, _ := s.Keysets[keyset].Key(id)
	return key
}

// ReadConfigs reads each group's nodeup config. A group that was never applied has none.
func (s *Store) ReadConfigs(ctx context.Context) error {
	var mu sync.Mutex
	read := maps.Clone(s.Configs)
	err := wait.Each(ctx, s.Cluster.Groups, func(group kops.InstanceGroup) error {
		if group.Role == kops.Bastion {
			return nil
		}
		config, err := s.Cluster.NodeupConfig(ctx, group, s.Configs[group.Name])
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			read[group.Name] = config
		}
		return err
	})
	s.Configs = read
	return err
}

// RoleOf is the role of an instance group, or "".
func (s *Store) RoleOf(instanceGroup string) kops.Role {
	spec, _ := s.Cluster.Group(instanceGroup)
	return spec.Role
}

// GroupNames lists the instance groups that pass a test.
func (s *Store) GroupNames(keep func(kops.InstanceGroup) bool) (names []string) {
	for _, group := range s.Cluster.Groups {
		if keep(group) {
			names = append(names, group.Name)
		}
	}
	return names
}
