package model

import (
	"fmt"
	"iter"
	"math/bits"
	"time"
)

type credential int

const (
	kubernetesCA credential = iota
	ciliumCA
	serviceAccount
	aggregatorCA
	etcdClientsCA
	etcdManagerCA
	etcdPeersCA
	eventsManagerCA
	eventsPeersCA
	encryptionKey // the only one that is not a keyset
	credentialCount

	keysetCount = encryptionKey
)

var credentialNames = [credentialCount]string{
	"kubernetes-ca", "etcd-clients-ca-cilium", "service-account", "apiserver-aggregator-ca", "etcd-clients-ca",
	"etcd-manager-ca-main", "etcd-peers-ca-main", "etcd-manager-ca-events", "etcd-peers-ca-events", "encryption-key",
}

func (c credential) String() string { return credentialNames[c] }

// keys is a set of one credential's keys, a bit for each.
type keys uint16

// The keys of every keyset. Those between original and foreign are handed out in order.
const (
	original   keys = 1
	foreign    keys = 1 << 12 // made by someone other than rotator
	shortLived keys = 1 << 13 // expires at shortLivedUntil
	operators  keys = 1 << 14 // an intermediate under an offline root
)

var shortLivedUntil = epoch.Add(2 * time.Hour)

func (k keys) has(other keys) bool { return k&other == other }
func (k keys) count() int          { return bits.OnesCount16(uint16(k)) }

// lowest is the first key of a set.
func (k keys) lowest() keys { return k & -k }

func (k keys) each() iter.Seq[keys] {
	return func(yield func(keys) bool) {
		for left := k; left != 0; left &^= left.lowest() {
			if !yield(left.lowest()) {
				return
			}
		}
	}
}

func (k keys) String() string {
	var numbers []int
	for key := range k.each() {
		numbers = append(numbers, bits.TrailingZeros16(uint16(key)))
	}
	return fmt.Sprint("keys", numbers)
}

// holding is one party's share of one credential. Zero means that it does not sign, or does not verify.
type holding struct{ signs, trusts keys }

type credentials [credentialCount]holding

// accepts reports whether a verifier believes what a key signed.
func (c *credentials) accepts(name credential, signer keys) bool {
	// A token's verifier has the public key alone, which does not expire.
	expired := signer == shortLived && name != serviceAccount && !time.Now().Before(shortLivedUntil)
	return signer != 0 && c[name].trusts.has(signer) && !expired
}

// agrees reports whether two parties accept each other, as mutual TLS needs.
func (c *credentials) agrees(other *credentials, name credential) bool {
	return c.accepts(name, other[name].signs) && other.accepts(name, c[name].signs)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
