package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// leastLifetime keeps a key from expiring while its rotation is still fresh.
	leastLifetime = 30 * 24 * time.Hour
	leastRSABits  = 2048
	mostRSABits   = 8192 // Go's TLS refuses a chain with a longer key
)

var nameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}

// ParseKeypair reads an operator's own certificate and private key. Of a chain, in
// any order, it keeps that key's certificate, which machines then trust directly.
func ParseKeypair(certificatePEM, privatePEM []byte) (Key, error) {
	byteOrderMark := []byte("\ufeff") // files that were joined have several
	certificatePEM, privatePEM = bytes.ReplaceAll(certificatePEM, byteOrderMark, nil), bytes.ReplaceAll(privatePEM, byteOrderMark, nil)
	pair, err := tls.X509KeyPair(certificatePEM, privatePEM)
	for block, rest := pem.Decode(certificatePEM); err != nil && block != nil; block, rest = pem.Decode(rest) {
		if later, mismatch := tls.X509KeyPair(pem.EncodeToMemory(block), privatePEM); mismatch == nil {
			pair, err = later, nil
		}
	}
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
		refuse(public.N.BitLen() > mostRSABits, "its RSA key has %d bits, more than the %d that Go's TLS accepts", public.N.BitLen(), mostRSABits)
	case *ecdsa.PublicKey:
		refuse(signsTokens, "it is not RSA, and kOps publishes every service-account key as RS256")
		refuse(strings.HasPrefix(s.Name, "etcd-"), "it is not RSA, the only kind of key that etcd-manager loads")
		refuse(algorithmOfCurve[public.Params().Name] == "", "its curve is %s, and TLS clients know only P-256, P-384 and P-521", public.Params().Name)
	default:
		refuse(true, "kOps stores only RSA and ECDSA keys")
	}
	refuse(!certificate.IsCA, "it is not a CA certificate")
	refuse(certificate.KeyUsage != x509.KeyUsageCertSign|x509.KeyUsageCRLSign || len(certificate.ExtKeyUsage)+len(certificate.UnknownExtKeyUsage) > 0,
		"its key usage is not exactly keyCertSign and cRLSign, so kOps would replace it at the next update")
	refuse(now.Before(certificate.NotBefore), "it is not valid before %s", certificate.NotBefore.Format(time.RFC3339))
	refuse(now.Add(leastLifetime).After(certificate.NotAfter), "it is not valid for 30 more days: it ends on %s", certificate.NotAfter.Format(time.DateOnly))
	refuse(constrainsNames(certificate), "it has name constraints, which the names of machines may fall outside")
	refuse(len(certificate.UnhandledCriticalExtensions) > 0, "it has critical extensions that Go, and so Kubernetes, does not handle: %v", certificate.UnhandledCriticalExtensions)
	refuse(certificate.RequireExplicitPolicy > 0 || certificate.RequireExplicitPolicyZero, "its policy constraints require a policy, which the certificates of machines lack")
	refuse(weaklySigned(certificate), "it is signed with %v, which clients refuse as too weak", certificate.SignatureAlgorithm)
	refuse(len(certificate.Subject.Names) == 0, "its subject is empty, so its certificates would name no issuer")
	refuse(signsTokens && certificate.Subject.CommonName != s.Name,
		"its common name is not service-account, so kOps would leave it out of the JWKS")
	twin, reused := s.find(func(other Key) bool {
		return other.Certificate != nil && bytes.Equal(other.Certificate.RawSubjectPublicKeyInfo, certificate.RawSubjectPublicKeyInfo)
	})
	refuse(reused, "it has the same private key as %v, so nothing would be rotated", twin)
	if len(problems) == 0 { // a trial would only repeat them
		err := key.tryLeaf(now)
		refuse(err != nil, "a trial certificate from it does not work: %v", err)
	}
	return errors.Join(problems...)
}

func constrainsNames(c *x509.Certificate) bool {
	return slices.ContainsFunc(c.Extensions, func(extension pkix.Extension) bool { return extension.Id.Equal(nameConstraints) })
}

func weaklySigned(c *x509.Certificate) bool {
	return slices.Contains([]x509.SignatureAlgorithm{x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}, c.SignatureAlgorithm)
}

// tryLeaf issues a certificate as machines will, and verifies it as their servers and clients will.
func (k Key) tryLeaf(now time.Time) error {
	const name = "kubernetes.default"
	uses := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	issued, err := k.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, ExtKeyUsage: uses, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(time.Hour),
	})
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(k.Certificate)
	for _, use := range uses {
		if _, err := issued.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{use}}); err != nil {
			return err
		}
	}
	return nil
}
