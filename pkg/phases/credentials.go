package phases

import (
	"path"
	"slices"
)

// Names of the credentials that have steps of their own.
const (
	KubernetesCA   = "kubernetes-ca"
	ServiceAccount = "service-account"
	AggregatorCA   = "apiserver-aggregator-ca"
	Tokens         = "tokens"
	EncryptionKey  = "encryption-key"
	LeafCerts      = "leaf-certs"
)

// credentials says what each credential reaches, from which its steps follow. To rotate
// another keyset, add a line here. The first pattern that matches counts, and a keyset
// with no match, such as discovery-ca, is never rotated.
var credentials = []struct {
	pattern string
	reach   reach
}{
	{KubernetesCA, keyset | nodes | podCA | clientCA},
	{"etcd-clients-ca-cilium", keyset | nodes},
	{ServiceAccount, keyset | podTokens},
	{AggregatorCA, keyset | clientCA},
	{"etcd-clients-ca", keyset},
	{"etcd-clients-ca-*", keyset},
	{"etcd-manager-ca-*", keyset},
	{"etcd-peers-ca-*", keyset},
	{Tokens, tokens},
	{EncryptionKey, encryption},
	{LeafCerts, leaves},
}

// reach is the set of things that a credential touches.
type reach uint

const (
	keyset     reach = 1 << iota // a kOps keyset, which masters hold
	nodes                        // nodes hold it too
	podCA                        // pods verify the API with it
	podTokens                    // it signs pods' tokens
	clientCA                     // aggregated API servers verify clients with it
	tokens                       // kOps' static tokens
	encryption                   // it encrypts objects in etcd
	leaves                       // machines' own certificates

	// No credential lists these: New adds them for the cluster and the operator's choices.
	tokenFile // masters accept the static tokens
	narrowing // nodes drop the old CA before masters do, which saves a roll of them

	anything = ^reach(0)
)

func reachOf(credential string) reach {
	for _, entry := range credentials {
		if matches, _ := path.Match(entry.pattern, credential); matches {
			return entry.reach
		}
	}
	return 0
}

// IsKeyset reports whether a name is that of a keyset that can be rotated.
func IsKeyset(name string) bool { return reachOf(name)&keyset != 0 }

// HeldByNodes reports whether nodes hold a keyset, besides masters.
func HeldByNodes(name string) bool { return reachOf(name)&nodes != 0 }

// Credentials lists what can be rotated in a cluster, in a fixed order.
func (c Cluster) Credentials() []string {
	names := slices.DeleteFunc(slices.Sorted(slices.Values(c.Keysets)), func(name string) bool { return !IsKeyset(name) })
	if c.HasTokens {
		names = append(names, Tokens)
	}
	if c.HasEncryptionKey {
		names = append(names, EncryptionKey)
	}
	return append(names, LeafCerts)
}
