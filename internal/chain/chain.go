// Package chain replaces a certificate with one like it, and links a new CA to an old one. It does no I/O.
package chain

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// clockSkew backdates certificates for verifiers whose clock is behind.
const clockSkew = 10 * time.Minute

// Pair is a private key with its certificate, which those of its issuers may follow.
type Pair struct {
	Chain []*x509.Certificate
	Key   crypto.Signer
}

// Format prints the subject alone, so that no message can hold the key.
func (p Pair) Format(state fmt.State, _ rune) { fmt.Fprint(state, p.Chain[0].Subject) }

// ParsePair reads a pair from PEM. Both arguments may be one text that holds both.
func ParsePair(certificates, key []byte) (Pair, error) {
	parsed, err := tls.X509KeyPair(certificates, key)
	if err != nil {
		return Pair{}, err
	}
	signer, signs := parsed.PrivateKey.(crypto.Signer)
	if !signs {
		return Pair{}, errors.New("its key cannot sign")
	}
	return Pair{Parse(certificates), signer}, nil
}

// Parse returns the certificates in PEM text, and passes over all else, as verifiers do.
func Parse(text []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

// Encode writes certificates as PEM.
func Encode(certificates ...*x509.Certificate) []byte {
	var text []byte
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

// EncodeKey writes a key as PEM, in the form that kOps and cert-manager choose for its type.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	var block pem.Block
	var err error
	switch key := key.(type) {
	case *rsa.PrivateKey:
		block.Type, block.Bytes = "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)
	case *ecdsa.PrivateKey:
		block.Type = "EC PRIVATE KEY"
		block.Bytes, err = x509.MarshalECPrivateKey(key)
	default:
		block.Type = "PRIVATE KEY"
		block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	}
	return pem.EncodeToMemory(&block), err
}

// SameKey reports whether two certificates are for one key.
func SameKey(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}

// SignedBy reports whether one of these CAs signed a certificate.
func SignedBy(certificate *x509.Certificate, cas ...*x509.Certificate) bool {
	return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool {
		return bytes.Equal(certificate.RawIssuer, ca.RawSubject) && certificate.CheckSignatureFrom(ca) == nil
	})
}

// NewRoot makes a self-signed CA that is like another in all but its key and its dates.
func NewRoot(like *x509.Certificate, validity time.Duration) (Pair, error) {
	key, err := newKey(like.PublicKey)
	if err != nil {
		return Pair{}, err
	}
	root := template(like, validity)
	return sign(root, key, Pair{[]*x509.Certificate{root}, key})
}

// Reissue signs a certificate for a new key, with the names, uses and lifetime of another.
func (p Pair) Reissue(like *x509.Certificate) (Pair, error) {
	key, err := newKey(like.PublicKey)
	if err != nil {
		return Pair{}, err
	}
	return sign(template(like, like.NotAfter.Sub(like.NotBefore)), key, p)
}

// Bridge signs another CA's key. Whoever trusts p then believes a chain of that CA's that includes the result.
func (p Pair) Bridge(to Pair) (*x509.Certificate, error) {
	bridge := template(to.Chain[0], time.Until(to.Chain[0].NotAfter))
	// Go leaves the issuer's ID out when both have one name, and OpenSSL then refuses the chain.
	bridge.SubjectKeyId, bridge.AuthorityKeyId = to.Chain[0].SubjectKeyId, p.Chain[0].SubjectKeyId
	signed, err := sign(bridge, to.Key, p)
	if err != nil {
		return nil, err
	}
	return signed.Chain[0], nil
}

func template(like *x509.Certificate, validity time.Duration) *x509.Certificate {
	from := time.Now().Add(-clockSkew)
	return &x509.Certificate{
		RawSubject: like.RawSubject, NotBefore: from, NotAfter: time.Now().Add(validity),
		DNSNames: like.DNSNames, IPAddresses: like.IPAddresses, URIs: like.URIs, EmailAddresses: like.EmailAddresses,
		KeyUsage: like.KeyUsage, ExtKeyUsage: like.ExtKeyUsage, UnknownExtKeyUsage: like.UnknownExtKeyUsage,
		BasicConstraintsValid: true, IsCA: like.IsCA,
	}
}

func sign(template *x509.Certificate, key crypto.Signer, issuer Pair) (Pair, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Chain[0], key.Public(), issuer.Key)
	if err != nil {
		return Pair{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return Pair{[]*x509.Certificate{certificate}, key}, err
}

func newKey(like crypto.PublicKey) (crypto.Signer, error) {
	switch like := like.(type) {
	case *rsa.PublicKey:
		return rsa.GenerateKey(rand.Reader, like.N.BitLen())
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(like.Curve, rand.Reader)
	case ed25519.PublicKey:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, fmt.Errorf("rotator cannot make a key of the type %T", like)
}
