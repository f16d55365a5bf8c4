package model

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"

	jose "github.com/go-jose/go-jose/v4"

	"rotator/pkg/pki"
)

// pooledKey is made once and shared by all worlds, as is all that it signs.
type pooledKey struct {
	pki.Key
	bit                                   keys
	kid                                   string
	certificatePEM, publicPEM, privatePEM []byte
	jwk                                   []byte
	signed                                sync.Map
}

type keyPool struct {
	keys                    [keysetCount]map[keys]*pooledKey
	byPEM, bySubject, byKID [keysetCount]map[string]keys
}

var pool = sync.OnceValue(func() *keyPool {
	p := &keyPool{}
	root := newPooledKey("offline-root", original, nil)
	for name := range keysetCount {
		p.keys[name] = map[keys]*pooledKey{}
		p.byPEM[name], p.bySubject[name], p.byKID[name] = map[string]keys{}, map[string]keys{}, map[string]keys{}
		for bit := original; bit <= operators; bit <<= 1 {
			var parent *pooledKey
			if bit == operators {
				parent = root
			}
			key := newPooledKey(name.String(), bit, parent)
			p.keys[name][bit] = key
			p.byPEM[name][string(key.certificatePEM)] = bit
			p.bySubject[name][string(key.Certificate.RawSubject)] = bit
			p.byKID[name][key.kid] = bit
		}
	}
	return p
})

func keyOf(name credential, bit keys) *pooledKey { return pool().keys[name][bit] }

func newPooledKey(name string, bit keys, parent *pooledKey) *pooledKey {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(int64(bit)),
		Subject:      pkix.Name{CommonName: name, SerialNumber: fmt.Sprint(int(bit))},
		NotBefore:    epoch.AddDate(-1, 0, 0), NotAfter: epoch.AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign, IsCA: true, BasicConstraintsValid: true,
	}
	if bit == shortLived {
		template.NotAfter = shortLivedUntil
	}
	signer := pki.Key{Certificate: template, Private: private}
	if parent != nil {
		signer = parent.Key
	}
	certificate := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, signer.Certificate, private.Public(), signer.Private))))
	digest := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	kid := base64.RawURLEncoding.EncodeToString(digest[:])
	return &pooledKey{
		Key: pki.Key{Certificate: certificate, Private: private}, bit: bit, kid: kid,
		certificatePEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}),
		publicPEM:      pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: certificate.RawSubjectPublicKeyInfo}),
		privatePEM:     pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(private))}),
		jwk:            must(json.Marshal(jose.JSONWebKey{Key: private.Public(), KeyID: kid, Use: "sig", Algorithm: "ES256"})),
	}
}

func signedOnce[T any](k *pooledKey, subject string, sign func() T) T {
	known, found := k.signed.Load(subject)
	if !found {
		known, _ = k.signed.LoadOrStore(subject, sign())
	}
	return known.(T)
}

// leaf is a server's certificate. As in kOps, nothing in it names the instance.
func (k *pooledKey) leaf(machine int) *x509.Certificate {
	return signedOnce(k, fmt.Sprint("leaf ", machine), func() *x509.Certificate {
		return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
			SerialNumber: big.NewInt(int64(machine)<<16 | int64(k.bit)),
			Subject:      pkix.Name{CommonName: "kubernetes-master"},
			NotBefore:    epoch.AddDate(0, 0, -2), NotAfter: epoch.AddDate(1, 3, 0),
		}, k.Certificate, k.Private.Public(), k.Private))))
	})
}

func (k *pooledKey) token(subject string) string {
	return signedOnce(k, "token "+subject, func() string {
		return must(k.SignToken(fmt.Appendf(nil, `{"iss":"https://api.internal.%s","sub":"system:serviceaccount:%s"}`, clusterName, subject)))
	})
}

// tokenSigner is the key that a token's header names, if the token is a JWT.
func tokenSigner(token string) keys {
	encoded, _, _ := strings.Cut(token, ".")
	header, _ := base64.RawURLEncoding.DecodeString(encoded)
	_, rest, _ := strings.Cut(string(header), `"kid":"`)
	kid, _, _ := strings.Cut(rest, `"`)
	return pool().byKID[serviceAccount][kid]
}

func bundle(name credential, trusted keys) []byte {
	var data []byte
	for bit := range trusted.each() {
		data = append(data, keyOf(name, bit).certificatePEM...)
	}
	return data
}

func keysIn(name credential, bundle []byte) keys {
	var found keys
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		found |= pool().byPEM[name][string(pem.EncodeToMemory(block))]
	}
	return found
}

func rootsOf(roots []pki.Key) keys {
	var found keys
	for _, root := range roots {
		found |= pool().bySubject[kubernetesCA][string(root.Certificate.RawSubject)]
	}
	return found
}

func jwksOf(trusted keys) []byte {
	var listed []string
	for bit := range trusted.each() {
		listed = append(listed, string(keyOf(serviceAccount, bit).jwk))
	}
	return []byte(`{"keys":[` + strings.Join(listed, ",") + `]}`)
}

// newKey hands out a key that this world has not seen, so one lost in a crash never returns.
func (w *world) newKey(keyset, id string) (key pki.Key, err error) {
	name := credential(slices.Index(credentialNames[:], keyset))
	w.with(func() {
		w.keysMade[name]++
		if bit := original << w.keysMade[name]; bit < foreign {
			key = keyOf(name, bit).Key
			key.ID = id
		} else {
			err = fmt.Errorf("the pool has no more keys for %s", keyset)
		}
	})
	return key, err
}
