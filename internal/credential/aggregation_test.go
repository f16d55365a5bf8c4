package credential

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"testing"
	"time"

	"rotator/pkg/pki"
)

func selfSignedCA(t *testing.T, id, commonName string) pki.Key {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return pki.Key{ID: id, Certificate: certificate}
}

func TestWhichCAsLeaveTheAggregationConfigMap(t *testing.T) {
	const name = "kubernetes-ca"
	keys := []pki.Key{
		selfSignedCA(t, "current", name), selfSignedCA(t, "outgoing", name), selfSignedCA(t, "distrusted", "an intermediate"),
		selfSignedCA(t, "deleted", name), selfSignedCA(t, "legacy", "kubernetes"), selfSignedCA(t, "corporate", "Example Corp"),
	}
	keys[2].DistrustedAt = time.Now()
	keyset := pki.Keyset{Name: name, Keys: keys[:3]}
	var bundle []byte
	for _, key := range keys {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: key.Certificate.Raw})...)
	}
	for _, test := range []struct {
		sorter    caSorter
		stay      []string
		strangers int
	}{
		{caSorter{}, []string{"current", "corporate"}, 1},
		{caSorter{emergency: true}, []string{"current"}, 0},
		{caSorter{emergency: true, ownFile: true}, []string{"current", "deleted", "legacy", "corporate"}, 3},
	} {
		test.sorter.keyset, test.sorter.outgoing = keyset, []string{"outgoing"}
		old, strangers := test.sorter.sort(bundle)
		if stay := (pki.Keyset{Keys: keys}).IDsIn(keyset.Without(bundle, old)); !slices.Equal(stay, test.stay) || len(strangers) != test.strangers {
			t.Errorf("%v stay, of which %d are strangers; want %v and %d", stay, len(strangers), test.stay, test.strangers)
		}
	}
}
