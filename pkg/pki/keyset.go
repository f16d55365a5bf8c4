// Package pki models kOps' keysets: several keys, each trusted or not, one of
// them signing. It does no I/O, and every edit returns a new value.
package pki

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// Keyset is one credential of a cluster, such as kubernetes-ca.
type Keyset struct {
	Name      string
	PrimaryID string // the key that signs
	Keys      []Key
}

// Key returns the key with this ID.
func (s Keyset) Key(id string) (Key, bool) {
	return s.find(func(key Key) bool { return key.ID == id })
}

// Select returns the keys that have these IDs and a certificate.
func (s Keyset) Select(ids []string) []Key {
	var keys []Key
	for _, key := range s.Keys {
		if key.Certificate != nil && slices.Contains(ids, key.ID) {
			keys = append(keys, key)
		}
	}
	return keys
}

// TrustedIDs lists the keys that verifiers are given. An item with no
// certificate, which old clusters have, gives them nothing and is left out.
func (s Keyset) TrustedIDs() []string {
	var ids []string
	for _, key := range s.Keys {
		if key.Trusted() && key.Certificate != nil {
			ids = append(ids, key.ID)
		}
	}
	return ids
}

// Issuer returns the key that signed a certificate.
func (s Keyset) Issuer(certificate *x509.Certificate) (Key, bool) {
	return s.find(func(key Key) bool {
		return key.Certificate != nil &&
			slices.Equal(certificate.RawIssuer, key.Certificate.RawSubject) &&
			certificate.CheckSignatureFrom(key.Certificate) == nil
	})
}

// Add returns the keyset with one more key.
func (s Keyset) Add(key Key) Keyset {
	s.Keys = append(slices.Clone(s.Keys), key)
	return s
}

// Arrange returns the keyset with primary signing and exactly these keys
// trusted. No key is removed, because booting machines fetch keys by ID.
func (s Keyset) Arrange(primary string, trusted []string, now time.Time) (Keyset, error) {
	signer, found := s.Key(primary)
	switch {
	case !found:
		return s, fmt.Errorf("keyset %s has no key %s", s.Name, primary)
	case !signer.CanSign():
		return s, fmt.Errorf("key %s of %s lacks its certificate or private key", primary, s.Name)
	case !slices.Contains(trusted, primary):
		return s, fmt.Errorf("key %s of %s cannot sign while distrusted", primary, s.Name)
	}
	s.PrimaryID = primary
	s.Keys = slices.Clone(s.Keys)
	for i, key := range s.Keys {
		switch {
		case slices.Contains(trusted, key.ID):
			s.Keys[i].DistrustedAt = time.Time{}
		case key.Trusted() && key.Certificate != nil:
			s.Keys[i].DistrustedAt = now
		}
	}
	return s, nil
}

// SameTrust reports whether both keysets sign with and trust the same keys, with the same bridges.
func (s Keyset) SameTrust(other Keyset) bool {
	return s.PrimaryID == other.PrimaryID && slices.Equal(s.TrustedIDs(), other.TrustedIDs()) &&
		!slices.ContainsFunc(s.Keys, func(key Key) bool {
			same, _ := other.Key(key.ID)
			return !key.Bridge.Equal(same.Bridge)
		})
}

func (s Keyset) find(matches func(Key) bool) (Key, bool) {
	if i := slices.IndexFunc(s.Keys, matches); i >= 0 {
		return s.Keys[i], true
	}
	return Key{}, false
}
