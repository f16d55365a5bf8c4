package kops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/store"
	"rotator/internal/words"
)

// Cluster is one cluster's files in a state store.
type Cluster struct {
	Name   string
	Spec   Spec
	Groups []InstanceGroup
	// SpecHash changes with any edit of the cluster or of its instance groups.
	SpecHash string

	store  store.Store
	folder string
	parsed *keyCache
}

// Open reads a cluster's specs.
func Open(ctx context.Context, s store.Store, stateStore, name string) (*Cluster, error) {
	cluster := &Cluster{Name: name, store: s, folder: join(stateStore, name), parsed: &keyCache{}}
	config, groups, err := cluster.readSpecs(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil, unknownCluster(ctx, s, stateStore, name)
	}
	if err != nil {
		return nil, err
	}
	cluster.SpecHash = hashSpecs(config, groups)
	if cluster.Spec, err = ParseSpec(config); err != nil {
		return nil, unreadable(join(cluster.folder, "config"), err)
	}
	for _, file := range groups {
		group, err := ParseInstanceGroup(file.data, cluster.Spec.RollingUpdate)
		if err != nil {
			return nil, unreadable(file.url, err)
		}
		cluster.Groups = append(cluster.Groups, group)
	}
	return cluster, nil
}

// Using returns the same cluster, reached through another store.
func (c *Cluster) Using(s store.Store) *Cluster {
	other := *c
	other.store = s
	return &other
}

// Through returns the cluster with a wrapper around its store.
func (c *Cluster) Through(wrap func(store.Store) store.Store) *Cluster { return c.Using(wrap(c.store)) }

// CurrentSpecHash is what SpecHash would be if the cluster were opened now.
func (c *Cluster) CurrentSpecHash(ctx context.Context) (string, error) {
	config, groups, err := c.readSpecs(ctx)
	return hashSpecs(config, groups), err
}

// Group returns the instance group with this name.
func (c *Cluster) Group(name string) (InstanceGroup, bool) {
	if i := slices.IndexFunc(c.Groups, func(group InstanceGroup) bool { return group.Name == name }); i >= 0 {
		return c.Groups[i], true
	}
	return InstanceGroup{}, false
}

// UsesGossip reports whether machines find the masters by gossip, and not by DNS or a load balancer's address.
func (c *Cluster) UsesGossip() bool {
	return strings.HasSuffix(c.Name, ".k8s.local") && c.Spec.Topology.DNS.Type != "None"
}

// URL locates a file below the cluster's configBase.
func (c *Cluster) URL(elements ...string) string {
	return join(cmp.Or(c.Spec.ConfigBase, c.folder), elements...)
}

// AppliedVersion is the version of kOps that last updated the cluster.
func (c *Cluster) AppliedVersion(ctx context.Context) (string, error) {
	object, err := c.store.Get(ctx, c.URL("kops-version.txt"))
	return strings.TrimSpace(string(object.Data)), err
}

// Now reads the state store's clock.
func (c *Cluster) Now(ctx context.Context) (time.Time, error) {
	object, err := c.store.Get(ctx, join(c.folder, "config"))
	return object.ReadAt, err
}

// PublishedJWKS returns the JWKS in the discovery store, if the cluster has one.
func (c *Cluster) PublishedJWKS(ctx context.Context) (data []byte, published bool, err error) {
	if !strings.HasPrefix(c.Spec.Discovery.Store, "s3://") {
		return nil, false, nil
	}
	object, err := c.store.Get(ctx, join(c.Spec.Discovery.Store, "openid/v1/jwks"))
	return object.Data, true, err
}

type file struct {
	url  string
	data []byte
}

func (c *Cluster) readSpecs(ctx context.Context) (config []byte, groups []file, err error) {
	object, err := c.store.Get(ctx, join(c.folder, "config"))
	if err != nil {
		return nil, nil, err
	}
	urls, err := c.store.List(ctx, join(c.folder, "instancegroup"))
	if err != nil {
		return nil, nil, err
	}
	for _, url := range slices.Sorted(slices.Values(urls)) {
		group, err := c.store.Get(ctx, url)
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, file{url, group.Data})
	}
	return object.Data, groups, nil
}

func hashSpecs(config []byte, groups []file) string {
	hash := sha256.New()
	hash.Write(config)
	for _, group := range groups {
		hash.Write(group.data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func unknownCluster(ctx context.Context, s store.Store, stateStore, name string) error {
	urls, _ := s.List(ctx, stateStore) // only for the hint
	var names []string
	for _, url := range urls {
		if cluster, file, _ := strings.Cut(strings.TrimPrefix(url, join(stateStore)+"/"), "/"); file == "config" {
			names = append(names, cluster)
		}
	}
	err := fault.Usage.Errorf("%s has no cluster named %q", stateStore, name)
	if len(names) == 0 {
		return err.WithHint("it holds no cluster at all: check --state or KOPS_STATE_STORE")
	}
	return err.WithHint("check --name or KOPS_CLUSTER_NAME; it holds %s", words.Some(names))
}

func unreadable(url string, cause error) error {
	return fault.Refused.Errorf("cannot read %s: %w", url, cause).
		WithHint("restore the file, for instance from the bucket's earlier versions")
}

func join(base string, elements ...string) string {
	return strings.Join(append([]string{strings.TrimRight(base, "/")}, elements...), "/")
}
