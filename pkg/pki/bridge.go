package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// WithBridge returns the keyset with this bridge on one key, or with none if it is nil.
func (s Keyset) WithBridge(id string, bridge *x509.Certificate) Keyset {
	s.Keys = slices.Clone(s.Keys)
	for i := range s.Keys {
		if s.Keys[i].ID == id {
			s.Keys[i].Bridge = bridge
		}
	}
	return s
}

// IsBridge reports whether a certificate is for one of the keyset's keys, signed by another, and not that key's own.
func (s Keyset) IsBridge(certificate *x509.Certificate) bool {
	to, known := s.find(func(key Key) bool {
		return key.Certificate != nil && bytes.Equal(key.Certificate.RawSubjectPublicKeyInfo, certificate.RawSubjectPublicKeyInfo)
	})
	if _, own := s.find(func(key Key) bool { return key.Certificate.Equal(certificate) }); own || !known {
		return false
	}
	from, signed := s.Issuer(certificate)
	return signed && from.ID != to.ID
}

// AnchorsIn is IDsIn without the bridges, which add no key to what a bundle trusts.
func (s Keyset) AnchorsIn(bundle []byte) []string {
	ids := s.IDsIn(bundle)
	if len(s.Select(ids)) == len(ids) {
		return ids
	}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && s.IsBridge(certificate) {
			ids = slices.DeleteFunc(ids, func(id string) bool { return id == s.idOf(block) })
		}
	}
	return ids
}

// CannotBridge says why clients that trust only this CA would refuse a chain that leads to it through another CA, or "".
func (k Key) CannotBridge() string {
	switch {
	case !k.CanSign():
		return "it lacks its private key"
	case k.Certificate.MaxPathLenZero:
		return "its path length is 0"
	case constrainsNames(k.Certificate) || len(k.Certificate.ExtKeyUsage) > 0:
		return "its names or uses are constrained"
	case len(k.Certificate.SubjectKeyId) == 0:
		return "it has no key identifier, by which OpenSSL tells CAs of one name apart"
	}
	return ""
}
