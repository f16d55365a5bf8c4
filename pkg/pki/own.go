package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

const (
	// leastLifetime keeps a key from expiring while its rotation is still fresh.
	leastLifetime = 30 * 24 * time.Hour
	leastRSABits  = 2048
)

// ParseKeypair reads an operator's own certificate and private key. Of a
// chain it keeps the first certificate, which machines then trust directly.
func ParseKeypair(certificatePEM, privatePEM []byte) (Key, error) {
	byteOrderMark := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(certificatePEM, byteOrderMark), bytes.TrimPrefix(privatePEM, byteOrderMark))
	if err != nil {
		return Key{}, err
	}
	private, canSign := pair.PrivateKey.(crypto.Signer)
	if !canSign {
		return Key{}, errors.New("the private key cannot sign")
	}
	return Key{Certificate: pair.Leaf, Private: private}, nil
}

// Admits returns every reason why an operator's own key may not join the keyset.
func (s Keyset) Admits(key Key, now time.Time) error {
	var problems []error
	refuse := func(failed bool, format string, args ...any) {
		if failed {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	certificate, signsTokens := key.Certificate, s.Name == "service-account"
	switch public := certificate.PublicKey.(type) {
	case *rsa.PublicKey:
		refuse(public.N.BitLen() < leastRSABits, "its RSA key has %d bits, fewer than %d", public.N.BitLen(), leastRSABits)
	case *ecdsa.PublicKey:
		refuse(signsTokens, "it is not RSA, and kOps publishes every service-account key as RS256")
	default:
		refuse(true, "kOps stores only RSA and ECDSA keys")
	}
	refuse(!certificate.IsCA, "it is not a CA certificate")
	refuse(certificate.KeyUsage != x509.KeyUsageCertSign|x509.KeyUsageCRLSign || len(certificate.ExtKeyUsage) > 0,
		"its key usage is not exactly keyCertSign and cRLSign, so kOps would replace it at the next update")
	refuse(now.Before(certificate.NotBefore), "it is not valid before %s", certificate.NotBefore.Format(time.RFC3339))
	refuse(now.Add(leastLifetime).After(certificate.NotAfter), "it is not valid for 30 more days: it ends on %s", certificate.NotAfter.Format(time.DateOnly))
	refuse(constrainsNames(certificate), "it has name constraints, which the names of machines may fall outside")
	refuse(signsTokens && certificate.Subject.CommonName != s.Name,
		"its common name is not service-account, so kOps would leave it out of the JWKS")
	twin, reused := s.find(func(other Key) bool {
		return other.Certificate != nil && bytes.Equal(other.Certificate.RawSubjectPublicKeyInfo, certificate.RawSubjectPublicKeyInfo)
	})
	refuse(reused, "it has the same private key as %v, so nothing would be rotated", twin)
	return errors.Join(problems...)
}

func constrainsNames(c *x509.Certificate) bool {
	return len(c.PermittedDNSDomains)+len(c.PermittedIPRanges)+len(c.ExcludedDNSDomains)+len(c.ExcludedIPRanges) > 0
}
