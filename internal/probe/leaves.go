package probe

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"time"
)

const (
	// backdate is how long before its issue kOps lets a certificate be valid.
	backdate = 48 * time.Hour
	// ClockSkew is how far a machine's clock may be from the store's.
	ClockSkew = time.Minute
)

// IssuedAt is when a machine's certificate was signed, by its signer's clock and to the second.
// One that would be from well in the future, beyond any error of rotator's clock, was not backdated as kOps does it.
func IssuedAt(certificate *x509.Certificate, now time.Time) time.Time {
	if issued := certificate.NotBefore.Add(backdate); issued.Before(now.Add(time.Hour)) {
		return issued
	}
	return certificate.NotBefore
}

// KeyDigest names the key of a certificate, whoever has signed it.
func KeyDigest(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}
