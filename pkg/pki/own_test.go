package pki_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
	"time"

	"rotator/pkg/pki"
)

func TestAnOwnKeyMustWorkForItsUsers(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	onCurve := func(curve elliptic.Curve) crypto.Signer {
		private, err := ecdsa.GenerateKey(curve, rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		return private
	}
	extension := func(critical bool, value string, id ...int) x509.Certificate {
		return x509.Certificate{ExtraExtensions: []pkix.Extension{{Id: id, Critical: critical, Value: []byte(value)}}}
	}
	const onlyADirectoryName = "\x30\x08\xa0\x06\x30\x04\xa4\x02\x30\x00"
	for name, test := range map[string]struct {
		keyset   string
		private  crypto.Signer
		template x509.Certificate
		refusal  string
	}{
		"RSA for etcd":             {"etcd-peers-ca-main", rsaKey, x509.Certificate{}, ""},
		"P-384":                    {"kubernetes-ca", onCurve(elliptic.P384()), x509.Certificate{}, ""},
		"a path length of 0":       {"kubernetes-ca", rsaKey, x509.Certificate{MaxPathLenZero: true}, ""},
		"an unknown extension":     {"kubernetes-ca", rsaKey, extension(false, "\x05\x00", 1, 2, 3, 4), ""},
		"a critical one":           {"kubernetes-ca", rsaKey, extension(true, "\x05\x00", 1, 2, 3, 4), "1.2.3.4"},
		"ECDSA for etcd's peers":   {"etcd-peers-ca-main", onCurve(elliptic.P256()), x509.Certificate{}, "etcd-manager"},
		"ECDSA for etcd's manager": {"etcd-manager-ca-events", onCurve(elliptic.P256()), x509.Certificate{}, "etcd-manager"},
		"ECDSA for etcd's clients": {"etcd-clients-ca-cilium", onCurve(elliptic.P256()), x509.Certificate{}, "etcd-manager"},
		"P-224":                    {"kubernetes-ca", onCurve(elliptic.P224()), x509.Certificate{}, "P-224"},
		"SHA-1":                    {"kubernetes-ca", rsaKey, x509.Certificate{SignatureAlgorithm: x509.SHA1WithRSA}, "too weak"},
		"a required policy":        {"kubernetes-ca", rsaKey, extension(true, "\x30\x03\x80\x01\x00", 2, 5, 29, 36), "policy constraints"},
		"constrained URIs":         {"kubernetes-ca", rsaKey, x509.Certificate{PermittedURIDomains: []string{"example.com"}}, "name constraints"},
		"constrained subjects":     {"kubernetes-ca", rsaKey, extension(false, onlyADirectoryName, 2, 5, 29, 30), "name constraints"},
		"an unknown usage":         {"kubernetes-ca", rsaKey, x509.Certificate{UnknownExtKeyUsage: []asn1.ObjectIdentifier{{1, 2, 3}}}, "key usage"},
		"no subject":               {"kubernetes-ca", rsaKey, x509.Certificate{RawSubject: []byte("\x30\x00")}, "subject is empty"},
	} {
		template := &test.template
		template.Subject.CommonName, template.IsCA, template.BasicConstraintsValid = "own", true, true
		template.KeyUsage, template.NotAfter = x509.KeyUsageCertSign|x509.KeyUsageCRLSign, time.Now().AddDate(1, 0, 0)
		der, err := x509.CreateCertificate(rand.Reader, template, template, test.private.Public(), test.private)
		if err != nil {
			t.Fatal(name, err)
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			t.Fatal(name, err)
		}
		err = pki.Keyset{Name: test.keyset}.Admits(pki.Key{Certificate: certificate, Private: test.private}, time.Now())
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestATrialCertificateFindsWhatNoRuleNames(t *testing.T) {
	key := ownKey(t, "", nil)
	key.Private = ownKey(t, "", nil).Private
	if err := (pki.Keyset{Name: "kubernetes-ca"}).Admits(key, time.Now()); err == nil || !strings.Contains(err.Error(), "trial certificate") {
		t.Errorf("got %v", err)
	}
}
