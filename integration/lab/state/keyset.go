package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/certs"
)

// The keysets that the lab uses by name.
const (
	KubernetesCA   = "kubernetes-ca"
	AggregatorCA   = "apiserver-aggregator-ca"
	EtcdClientsCA  = "etcd-clients-ca"
	ServiceAccount = "service-account"
)

// EtcdPeersCA names the keyset that the members of an etcd cluster know each other by.
func EtcdPeersCA(cluster string) string { return "etcd-peers-ca-" + cluster }

// Keyset is a keyset.yaml.
type Keyset struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       struct {
		Type      string `json:"type"`
		PrimaryID string `json:"primaryId,omitempty"`
		Keys      []Key  `json:"keys"`
	} `json:"spec"`
}

// Metadata names a kOps object.
type Metadata struct {
	Name string `json:"name"`
}

// Key is one item of a keyset.
type Key struct {
	ID                string     `json:"id"`
	PublicMaterial    []byte     `json:"publicMaterial,omitempty"`
	PrivateMaterial   []byte     `json:"privateMaterial,omitempty"`
	DistrustTimestamp *time.Time `json:"distrustTimestamp,omitempty"`
}

// NewKeyset makes a keyset with one key.
func NewKeyset(name string) (Keyset, error) {
	keyset := Keyset{APIVersion: "kops.k8s.io/v1alpha2", Kind: "Keyset", Metadata: Metadata{Name: name}}
	keyset.Spec.Type = "Keypair"
	id, err := keyset.AddKey()
	keyset.Spec.PrimaryID = id
	return keyset, err
}

// AddKey adds a new trusted key and returns its ID.
func (k *Keyset) AddKey() (string, error) {
	pair, err := certs.NewAuthority(k.Metadata.Name)
	if err != nil {
		return "", err
	}
	id := pair.Parsed.Leaf.SerialNumber.String()
	k.Spec.Keys = append(k.Spec.Keys, Key{ID: id, PublicMaterial: pair.CertPEM, PrivateMaterial: pair.KeyPEM})
	return id, nil
}

// Trusted returns the keys that have a certificate and are not distrusted, oldest first.
func (k Keyset) Trusted() []Key {
	keys := slices.DeleteFunc(slices.Clone(k.Spec.Keys), func(key Key) bool {
		return key.DistrustTimestamp != nil || len(key.PublicMaterial) == 0
	})
	// IDs are decimal numbers that grow with time, and are too long for an int64.
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID)) })
	return keys
}

// Bundle is the PEM of the trusted certificates.
func (k Keyset) Bundle() []byte {
	var bundle []byte
	for _, key := range k.Trusted() {
		bundle = append(bundle, key.PublicMaterial...)
	}
	return bundle
}

// SigningID is the ID of the primary key. Like kOps, it falls back on the newest trusted one.
func (k Keyset) SigningID() string {
	var id string
	for _, key := range k.Trusted() {
		id = key.ID
		if id == k.Spec.PrimaryID {
			break
		}
	}
	return id
}

// Pair returns a key by its ID, trusted or not.
func (k Keyset) Pair(id string) (certs.Pair, error) {
	for _, key := range k.Spec.Keys {
		if key.ID == id {
			return certs.Parse(key.PublicMaterial, key.PrivateMaterial)
		}
	}
	return certs.Pair{}, fmt.Errorf("keyset %s has no key %q", k.Metadata.Name, id)
}

func keysetFile(name string) string { return "pki/private/" + name + "/keyset.yaml" }

// Keyset reads a keyset.
func (s Store) Keyset(ctx context.Context, name string) (Keyset, error) {
	return readYAML[Keyset](ctx, s, keysetFile(name))
}

// WriteKeyset creates or replaces a keyset.
func (s Store) WriteKeyset(ctx context.Context, keyset Keyset) error {
	data, err := yaml.Marshal(keyset)
	if err != nil {
		return err
	}
	return s.Write(ctx, keysetFile(keyset.Metadata.Name), data)
}
