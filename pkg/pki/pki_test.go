package pki_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/pkg/pki"
)

func ownKey(t *testing.T, id string, edit func(*x509.Certificate)) pki.Key {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "service-account"}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign, NotAfter: time.Now().AddDate(1, 0, 0),
	}
	if edit != nil {
		edit(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return pki.Key{ID: id, Certificate: certificate, Private: private}
}

func twoKeys(t *testing.T) pki.Keyset {
	return pki.Keyset{Name: "service-account", PrimaryID: "1", Keys: []pki.Key{{ID: "0"}, ownKey(t, "1", nil), ownKey(t, "2", nil)}}
}

func TestArrangeForwardAndBack(t *testing.T) {
	start := twoKeys(t)
	forward, err := start.Arrange("2", []string{"2"}, time.Now())
	if err != nil || forward.PrimaryID != "2" || !slices.Equal(forward.TrustedIDs(), []string{"2"}) || len(forward.Keys) != 3 {
		t.Fatalf("forward: %v, %v", forward, err)
	}
	if !slices.Equal(start.TrustedIDs(), []string{"1", "2"}) {
		t.Error("the edit changed its input")
	}
	if back, err := forward.Arrange("1", []string{"1", "2"}, time.Now()); err != nil || !back.SameTrust(start) {
		t.Errorf("back: %v, %v", back, err)
	}
	for primary, trusted := range map[string][]string{"9": {"9"}, "0": {"0"}, "1": {"2"}} {
		if _, err := start.Arrange(primary, trusted, time.Now()); err == nil {
			t.Errorf("key %s may sign while %v are trusted", primary, trusted)
		}
	}
}

// Both keys have the same subject, so only the signature tells them apart.
func TestWhoSignedWhat(t *testing.T) {
	keyset := twoKeys(t)
	for _, key := range keyset.Select([]string{"1", "2"}) {
		client, err := key.IssueClient(pkix.Name{CommonName: "someone"}, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		if issuer, _ := keyset.Issuer(client.Leaf); issuer.ID != key.ID {
			t.Errorf("a certificate from %v is put down to %v", key, issuer)
		}
		token, err := key.SignToken([]byte(`{"sub":"someone"}`))
		if signer, claims, _ := keyset.TokenSigner(token); err != nil || signer.ID != key.ID || string(claims) != `{"sub":"someone"}` {
			t.Errorf("a token from %v is put down to %v: %v", key, signer, err)
		}
	}
	foreign, _ := ownKey(t, "3", nil).SignToken([]byte("{}"))
	for _, token := range []string{foreign, "", "a.b.c"} {
		if signer, _, found := keyset.TokenSigner(token); found {
			t.Errorf("a foreign token is put down to %v", signer)
		}
	}
}

func TestBundles(t *testing.T) {
	keyset := twoKeys(t)
	bundle := pki.Bundle(append(keyset.Select([]string{"1", "2"}), ownKey(t, "foreign", nil)))
	ids := keyset.IDsIn(keyset.Without(bundle, []string{"1"}))
	if len(ids) != 2 || ids[0] != "2" || !strings.HasPrefix(ids[1], "sha256:") {
		t.Errorf("after pruning key 1 the bundle holds %v", ids)
	}
}

func TestAKeyPrintsOnlyItsID(t *testing.T) {
	key := ownKey(t, "7", nil)
	if got := fmt.Sprintf("%v %+v %#v %s", key, key, key, key); got != "key 7 key 7 key 7 key 7" {
		t.Error("a key printed more than its ID")
	}
}

func TestAdmits(t *testing.T) {
	keyset := twoKeys(t)
	err := keyset.Admits(ownKey(t, "", func(c *x509.Certificate) { c.Subject.CommonName = "mine" }), time.Now())
	if err == nil || !strings.Contains(err.Error(), "JWKS") || !strings.Contains(err.Error(), "RS256") {
		t.Errorf("for service-account: %v", err)
	}
	keyset.Name = "kubernetes-ca"
	if err := keyset.Admits(ownKey(t, "", nil), time.Now()); err != nil {
		t.Errorf("a sound key is refused: %v", err)
	}
	for want, key := range map[string]pki.Key{
		"not a CA":         ownKey(t, "", func(c *x509.Certificate) { c.IsCA = false }),
		"key usage":        ownKey(t, "", func(c *x509.Certificate) { c.KeyUsage |= x509.KeyUsageDigitalSignature }),
		"not valid before": ownKey(t, "", func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
		"30 more days":     ownKey(t, "", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Hour) }),
		"name constraints": ownKey(t, "", func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }),
		"same private key": keyset.Keys[1],
	} {
		if err := keyset.Admits(key, time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestParseKeypairAsPeopleSaveIt(t *testing.T) {
	key := ownKey(t, "", nil)
	der, err := x509.MarshalPKCS8PrivateKey(key.Private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, private := pki.Bundle([]pki.Key{key}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	for name, save := range map[string]func([]byte) []byte{
		"CRLF":       func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) },
		"text above": func(b []byte) []byte { return append([]byte("Bag Attributes\n  friendlyName: x\n"), b...) },
		"BOM":        func(b []byte) []byte { return append([]byte("\ufeff"), b...) },
	} {
		if got, err := pki.ParseKeypair(save(certificate), save(private)); err != nil || !got.Certificate.Equal(key.Certificate) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := pki.ParseKeypair(pki.Bundle([]pki.Key{ownKey(t, "", nil)}), private); err == nil {
		t.Error("a key is accepted with another's certificate")
	}
}
