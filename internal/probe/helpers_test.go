package probe

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	"rotator/internal/kops"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sign makes a key and its certificate, which signs itself if ca has none.
func sign(template *x509.Certificate, ca pki.Key) pki.Key {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if ca.Certificate == nil {
		ca = pki.Key{Certificate: template, Private: private}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	der := must(x509.CreateCertificate(rand.Reader, template, ca.Certificate, private.Public(), ca.Private))
	return pki.Key{ID: template.Subject.CommonName, Certificate: must(x509.ParseCertificate(der)), Private: private}
}

func newCA(id string) pki.Key {
	return sign(&x509.Certificate{Subject: pkix.Name{CommonName: id}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, pki.Key{})
}

// newLeaf serves and calls, as etcd's do.
func newLeaf(ca pki.Key) pki.Key {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "etcd-a"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca)
}

// mutualTLS presents a certificate from ca, and asks for one from it.
func mutualTLS(ca pki.Key) *tls.Config {
	leaf, pool := newLeaf(ca), x509.NewCertPool()
	pool.AddCert(ca.Certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Certificate.Raw}, PrivateKey: leaf.Private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: pool, RootCAs: pool,
	}
}

func listen(t *testing.T) net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func localMember(service kops.EtcdService, port int) Member {
	return Member{cloud.Instance{ID: "i-1", Address: "127.0.0.1"}, kops.EtcdPort{Cluster: "main", Service: service, Number: port}}
}

// directOnly is the real transport, on a cluster where port-forward fails.
func directOnly() *Prober {
	return &Prober{Transport: HTTPS{Forward: func(context.Context, string, int) (net.Conn, error) { return nil, net.ErrClosed }}}
}

func verdictOf(server Server) string {
	switch accepted, err := server.Accepted(); {
	case err != nil:
		return "unproven"
	case accepted:
		return "accepted"
	}
	return "refused"
}
