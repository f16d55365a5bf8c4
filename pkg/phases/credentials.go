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
	reach   Reach
}{
	{KubernetesCA, InKeyset | OnNodes | PodCA | ClientCA},
	{"etcd-clients-ca-cilium", InKeyset | OnNodes},
	{ServiceAccount, InKeyset | PodTokens},
	{AggregatorCA, InKeyset | ClientCA},
	{"etcd-clients-ca", InKeyset},
	{"etcd-clients-ca-*", InKeyset},
	{"etcd-manager-ca-*", InKeyset},
	{"etcd-peers-ca-*", InKeyset},
	{Tokens, StaticTokens},
	{EncryptionKey, Encrypts},
	{LeafCerts, OnMachines},
}

// Reach is the set of things that a credential touches.
type Reach uint

// What a credential can touch.
const (
	InKeyset     Reach = 1 << iota // a kOps keyset, which masters hold
	OnNodes                        // nodes hold that keyset too
	PodCA                          // pods verify the API with it
	PodTokens                      // it signs pods' tokens
	ClientCA                       // aggregated API servers verify clients with it
	StaticTokens                   // kOps' static tokens
	InTokenFile                    // masters accept those
	Encrypts                       // it encrypts objects in etcd
	OnMachines                     // every master and node gets it at boot, and is replaced once for it
	OnBastions                     // so does every bastion
	InObjects                      // it is delivered through the Kubernetes API
	PodSecrets                     // pods read it from Secrets of their own

	narrowing // nodes drop the old CA before masters do, which saves a roll of them
	bridging  // servers send a bridge from the old CA, which saves another

	anything = ^Reach(0)
)

// Any reports whether the two have anything in common.
func (r Reach) Any(other Reach) bool { return r&other != 0 }

// ReachOf is what one of the credentials that this package names touches in every cluster.
func ReachOf(credential string) Reach {
	for _, entry := range credentials {
		if matches, _ := path.Match(entry.pattern, credential); matches {
			return entry.reach
		}
	}
	return 0
}

// Reaching names the credential that touches something, such as the one that signs pods' tokens. Of several it is the first.
func Reaching(touched Reach) string {
	for _, entry := range credentials {
		if entry.reach.Any(touched) {
			return entry.pattern
		}
	}
	return ""
}

// IsKeyset reports whether a name is that of a keyset that can be rotated.
func IsKeyset(name string) bool { return ReachOf(name)&InKeyset != 0 }

// HeldByNodes reports whether nodes hold a keyset, besides masters.
func HeldByNodes(name string) bool { return ReachOf(name)&OnNodes != 0 }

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
