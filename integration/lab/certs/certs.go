// Package certs makes the lab's certificate authorities and the certificates that they sign.
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"time"
)

const (
	// kOps backdates certificates by two days, against clock skew.
	backdate = 48 * time.Hour
	// leafDays is about as long as a kOps machine's certificates last.
	leafDays = 455
)

// Pair is a certificate and its private key.
type Pair struct {
	CertPEM, KeyPEM []byte
	Parsed          tls.Certificate
}

// Parse checks that the key belongs to the certificate.
func Parse(certPEM, keyPEM []byte) (Pair, error) {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	return Pair{CertPEM: certPEM, KeyPEM: keyPEM, Parsed: parsed}, err
}

// FromBundle finds a key's own certificate among several.
func FromBundle(bundle, keyPEM []byte) (Pair, error) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if pair, err := Parse(pem.EncodeToMemory(block), keyPEM); err == nil {
			return pair, nil
		}
	}
	return Pair{}, errors.New("no certificate of the bundle belongs to the key")
}

// NewAuthority makes a self-signed RSA authority whose serial number grows with time, like a kOps key ID.
func NewAuthority(name string) (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		SerialNumber:          new(big.Int).Lsh(big.NewInt(now.UnixNano()), 32),
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(10, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Pair{}, err
	}
	return Parse(encode("CERTIFICATE", der), encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
}

// Subject says whom a certificate is for. One with Hosts can serve as well as call, unless it is ServerOnly.
type Subject struct {
	Name       string
	Groups     []string
	Hosts      []string
	ServerOnly bool
}

// Admin is the subject of a cluster administrator.
func Admin(name string) Subject {
	return Subject{Name: name, Groups: []string{"system:masters"}}
}

// Issue signs a certificate with p. Its key is ECDSA, which costs far less to make and use than kOps' RSA.
func (p Pair) Issue(subject Subject) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	return p.Certify(subject, key)
}

// Certify signs a certificate for a key that exists.
func (p Pair) Certify(subject Subject, key crypto.Signer) (Pair, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: subject.Name, Organization: subject.Groups},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(0, 0, leafDays),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if !subject.ServerOnly {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if len(subject.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range subject.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, p.Parsed.Leaf, key.Public(), p.Parsed.PrivateKey.(crypto.Signer))
	if err != nil {
		return Pair{}, fmt.Errorf("signing a certificate for %s: %w", subject.Name, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Parse(encode("CERTIFICATE", der), encode("PRIVATE KEY", keyDER))
}

// Pool holds the certificates of a PEM bundle.
func Pool(bundle []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(bundle)
	return pool
}

// ClientTLS trusts the bundle and presents p whichever authorities the server names, as client-go does.
func (p Pair) ClientTLS(bundle []byte, serverName string) *tls.Config {
	return &tls.Config{
		RootCAs:              Pool(bundle),
		ServerName:           serverName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &p.Parsed, nil },
	}
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// MutualTLS serves with p, to clients with a certificate from the bundle.
func (p Pair) MutualTLS(bundle []byte) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{p.Parsed}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: Pool(bundle)}
}

// CheckRSA refuses the keys that etcd-manager cannot sign with.
func (p Pair) CheckRSA() error {
	if _, isRSA := p.Parsed.PrivateKey.(*rsa.PrivateKey); !isRSA {
		return errors.New("etcd-manager loads only RSA keys")
	}
	return nil
}
