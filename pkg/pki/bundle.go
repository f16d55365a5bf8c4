package pki

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"slices"
)

// IDsIn names the keys whose certificate or public key is in a PEM bundle.
// One that the keyset lacks is named by its fingerprint.
func (s Keyset) IDsIn(bundle []byte) []string {
	var ids []string
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if id := s.idOf(block); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Without returns a PEM bundle less the certificates of these keys.
func (s Keyset) Without(bundle []byte, ids []string) []byte {
	var kept []byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if !slices.Contains(ids, s.idOf(block)) {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return kept
}

func (s Keyset) idOf(block *pem.Block) string {
	matches := func(key Key) bool {
		return key.Certificate != nil &&
			(bytes.Equal(block.Bytes, key.Certificate.Raw) || bytes.Equal(block.Bytes, key.Certificate.RawSubjectPublicKeyInfo))
	}
	// A renewed certificate shares its public key with the one it replaced.
	if key, found := s.find(func(key Key) bool { return key.Trusted() && matches(key) }); found {
		return key.ID
	}
	if key, found := s.find(matches); found {
		return key.ID
	}
	return fmt.Sprintf("sha256:%.8x", sha256.Sum256(block.Bytes))
}
