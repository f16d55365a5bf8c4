package chain_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"rotator/internal/chain"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA() chain.Pair {
	return must(chain.NewRoot(&x509.Certificate{
		RawSubject: must(asn1.Marshal(pkix.Name{CommonName: "ca"}.ToRDNSequence())), PublicKey: &ecdsa.PublicKey{Curve: elliptic.P256()},
		IsCA: true, KeyUsage: x509.KeyUsageCertSign,
	}, time.Hour))
}

func server() *x509.Certificate {
	return &x509.Certificate{
		PublicKey: &ecdsa.PublicKey{Curve: elliptic.P384()}, DNSNames: []string{"hook.example"}, NotAfter: time.Time{}.Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

func TestABridgeIsBelievedByWhoeverTrustsEitherCA(t *testing.T) {
	old, next, other := newCA(), newCA(), newCA()
	leaf, bridge := must(next.Reissue(server())).Chain[0], must(old.Bridge(next))
	file := func(certificates ...*x509.Certificate) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, chain.Encode(certificates...), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for name, test := range map[string]struct {
		roots []*x509.Certificate
		want  bool
	}{
		"the old": {old.Chain, true}, "the new": {next.Chain, true}, "both": {slices.Concat(old.Chain, next.Chain), true}, "another": {other.Chain, false},
	} {
		t.Run(name, func(t *testing.T) {
			options := x509.VerifyOptions{DNSName: "hook.example", Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM(chain.Encode(test.roots...))
			options.Intermediates.AddCert(bridge)
			if _, err := leaf.Verify(options); (err == nil) != test.want {
				t.Errorf("Go says %v", err)
			}
			if _, err := exec.LookPath("openssl"); err != nil {
				t.Skip("no openssl")
			}
			output, err := exec.Command("openssl", "verify", "-CAfile", file(test.roots...), "-untrusted", file(bridge), file(leaf)).CombinedOutput()
			if (err == nil) != test.want {
				t.Errorf("OpenSSL says %s", output)
			}
		})
	}
}

func TestAReissuedCertificateKeepsAllButItsKey(t *testing.T) {
	ca := newCA()
	for _, key := range []any{&rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 2047)}, server().PublicKey, ed25519.PublicKey{}} {
		like := server()
		like.PublicKey = key
		first := must(ca.Reissue(like)).Chain[0]
		made := must(ca.Reissue(first))
		read := must(chain.ParsePair(chain.Encode(made.Chain...), must(chain.EncodeKey(made.Key))))
		second := read.Chain[0]
		if chain.SameKey(first, second) || reflect.TypeOf(second.PublicKey) != reflect.TypeOf(key) || len(first.RawSubjectPublicKeyInfo) != len(second.RawSubjectPublicKeyInfo) {
			t.Errorf("a %T was replaced by the same key, or by another kind", key)
		}
		if !slices.Equal(second.DNSNames, like.DNSNames) || !slices.Equal(second.ExtKeyUsage, like.ExtKeyUsage) || second.IsCA || time.Until(second.NotAfter) < 59*time.Minute {
			t.Errorf("with a %T: names %v, uses %v, valid until %v", key, second.DNSNames, second.ExtKeyUsage, second.NotAfter)
		}
		if !chain.SignedBy(second, ca.Chain...) || chain.SignedBy(second, newCA().Chain...) {
			t.Error("SignedBy does not tell two CAs of one name apart")
		}
	}
	if printed := fmt.Sprintf("%+v", ca); printed != "CN=ca" {
		t.Errorf("a pair prints as %d characters", len(printed))
	}
}
