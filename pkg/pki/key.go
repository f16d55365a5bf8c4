package pki

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"time"

	kopspki "k8s.io/kops/pkg/pki"
)

// clockSkew backdates client certificates for servers whose clock is behind.
const clockSkew = 10 * time.Minute

// Key is one item of a keyset. Old clusters hold items that lack the
// certificate or the private key.
type Key struct {
	ID           string
	Certificate  *x509.Certificate
	Private      crypto.Signer
	DistrustedAt time.Time // zero while trusted
	// Bridge, if set, is another key's certificate for this one. Servers send it in their chains.
	Bridge *x509.Certificate
}

// Trusted reports whether the key has not been distrusted.
func (k Key) Trusted() bool { return k.DistrustedAt.IsZero() }

// CanSign reports whether the key has both its halves.
func (k Key) CanSign() bool { return k.Certificate != nil && k.Private != nil }

// Format prints the ID alone, so that no log line can hold the private key.
func (k Key) Format(state fmt.State, _ rune) { fmt.Fprintf(state, "key %s", k.ID) }

// NewKeyID returns an ID that sorts after those made before now.
func NewKeyID(now time.Time) string {
	return kopspki.BuildPKISerial(now.UnixNano()).String()
}

// NewKey makes a key for a keyset exactly as `kops create keypair` does.
func NewKey(keyset, id string) (Key, error) {
	serial, numeric := new(big.Int).SetString(id, 10)
	if !numeric {
		return Key{}, fmt.Errorf("key ID %q is not a number", id)
	}
	certificate, private, _, err := kopspki.IssueCert(context.Background(), &kopspki.IssueCertRequest{
		Type:    "ca",
		Subject: pkix.Name{CommonName: keyset, SerialNumber: id},
		Serial:  serial,
	}, nil)
	if err != nil {
		return Key{}, fmt.Errorf("making a key for %s: %w", keyset, err)
	}
	return Key{ID: id, Certificate: certificate.Certificate, Private: private.Key}, nil
}

// IssueClient signs a client certificate for a new private key.
func (k Key) IssueClient(subject pkix.Name, validity time.Duration) (tls.Certificate, error) {
	return k.IssueClientUntil(subject, time.Now().Add(validity))
}

// IssueClientUntil is IssueClient for a certificate that must end at an exact time.
func (k Key) IssueClientUntil(subject pkix.Name, end time.Time) (tls.Certificate, error) {
	return k.issue(&x509.Certificate{
		Subject: subject, NotBefore: time.Now().Add(-clockSkew), NotAfter: end, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (k Key) issue(template *x509.Certificate) (tls.Certificate, error) {
	if !k.CanSign() {
		return tls.Certificate{}, fmt.Errorf("%v lacks its certificate or private key", k)
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template.KeyUsage, template.BasicConstraintsValid = x509.KeyUsageDigitalSignature, true
	der, err := x509.CreateCertificate(rand.Reader, template, k.Certificate, private.Public(), k.Private)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("signing a certificate with %v: %w", k, err)
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}, err
}

// Bundle encodes the keys' certificates as PEM.
func Bundle(keys []Key) []byte {
	var bundle []byte
	for _, key := range keys {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: key.Certificate.Raw})...)
	}
	return bundle
}
