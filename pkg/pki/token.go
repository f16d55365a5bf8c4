package pki

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	jose "github.com/go-jose/go-jose/v4"
)

var (
	tokenAlgorithms  = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}
	algorithmOfCurve = map[string]jose.SignatureAlgorithm{"P-256": jose.ES256, "P-384": jose.ES384, "P-521": jose.ES512}
)

// TokenKeyID is the `kid` by which tokens and the JWKS name this key.
func (k Key) TokenKeyID() string {
	digest := sha256.Sum256(k.Certificate.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

// SignToken signs JSON claims as an API server that held this key would.
func (k Key) SignToken(claims []byte) (string, error) {
	if !k.CanSign() {
		return "", fmt.Errorf("%v lacks its certificate or private key", k)
	}
	algorithm := jose.RS256
	if private, elliptic := k.Private.(*ecdsa.PrivateKey); elliptic {
		algorithm = algorithmOfCurve[private.Params().Name]
	}
	signer, err := jose.NewSigner(jose.SigningKey{
		Algorithm: algorithm,
		Key:       jose.JSONWebKey{Key: k.Private, KeyID: k.TokenKeyID()},
	}, nil)
	if err != nil {
		return "", fmt.Errorf("signing a token with %v: %w", k, err)
	}
	signed, err := signer.Sign(claims)
	if err != nil {
		return "", fmt.Errorf("signing a token with %v: %w", k, err)
	}
	return signed.CompactSerialize()
}

// TokenSigner returns the key that signed a token, and the token's claims.
func (s Keyset) TokenSigner(token string) (signer Key, claims []byte, found bool) {
	signed, err := jose.ParseSignedCompact(token, tokenAlgorithms)
	if err != nil {
		return Key{}, nil, false
	}
	// Tokens from before Kubernetes 1.16 name no key.
	named := signed.Signatures[0].Header.KeyID
	for _, key := range s.Keys {
		if key.Certificate == nil || (named != "" && named != key.TokenKeyID()) {
			continue
		}
		if claims, err := signed.Verify(key.Certificate.PublicKey); err == nil {
			return key, claims, true
		}
	}
	return Key{}, nil, false
}
