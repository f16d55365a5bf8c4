package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"rotator/internal/kops"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

func serveTLS(t *testing.T, config *tls.Config, handler http.Handler) int {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.EnableHTTP2, server.Config.ErrorLog = config, len(config.NextProtos) > 0, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

func serveTCP(t *testing.T, handle func(net.Conn)) int {
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { handle(conn); conn.Close() }()
		}
	}()
	return portOf(listener)
}

func TestOnlyAnAlertOfDistrustIsARefusal(t *testing.T) {
	old, current, foreign := newCA("old"), newCA("new"), newCA("foreign")
	keyset := pki.Keyset{Keys: []pki.Key{old, current, {ID: "without a certificate"}}}
	member := func(ca pki.Key, change func(*tls.Config)) int {
		config := mutualTLS(ca)
		change(config)
		return serveTLS(t, config, http.NotFoundHandler())
	}
	asIs := func(*tls.Config) {}
	for name, test := range map[string]struct {
		port int
		want string // of the old key, then the new
	}{
		"a member":                   {member(current, asIs), "refused accepted"},
		"with TLS 1.2":               {member(current, func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }), "refused accepted"},
		"with HTTP/2":                {member(current, func(c *tls.Config) { c.NextProtos = []string{"h2"} }), "refused accepted"},
		"that trusts both":           {member(current, func(c *tls.Config) { c.ClientCAs.AddCert(old.Certificate) }), "accepted accepted"},
		"that asks for nothing":      {member(current, func(c *tls.Config) { c.ClientAuth = tls.NoClientCert }), "accepted accepted"},
		"that was never replaced":    {member(old, asIs), "accepted refused"},
		"with a foreign CA":          {member(foreign, asIs), "refused refused"},
		"that fails for other cause": {member(current, func(c *tls.Config) { c.MaxVersion = tls.VersionTLS11 }), "unproven unproven"},
		"a proxy that takes anyone":  {member(foreign, func(c *tls.Config) { c.ClientAuth = tls.NoClientCert }), "unproven unproven"},
		"a port that hangs up":       {serveTCP(t, func(net.Conn) {}), "unproven unproven"},
		"a port without TLS":         {serveTCP(t, func(c net.Conn) { _, _ = io.WriteString(c, "SSH-2.0-server\r\n") }), "unproven unproven"},
		"a hang-up with no alert": {serveTCP(t, func(c net.Conn) {
			config := mutualTLS(current)
			config.ClientAuth = tls.RequireAnyClientCert
			config.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error { return c.Close() }
			_ = tls.Server(c, config).Handshake()
		}), "unproven unproven"},
	} {
		at := localMember(kops.EtcdManager, test.port)
		servers := directOnly().TryEtcd(t.Context(), []Knock{{at, old, keyset}, {at, current, keyset}})
		if got := strings.Join(words.Map(servers, verdictOf), " "); got != test.want {
			t.Errorf("%s: %s, want %s (%v)", name, got, test.want, servers[0].Err)
		}
		if servers[0].Err == nil && servers[0].Certificate == nil {
			t.Errorf("%s: its own certificate was not kept", name)
		}
	}
}

func TestASilentPortDoesNotOutlastTheContext(t *testing.T) {
	ca := newCA("ca")
	port := serveTCP(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	call := must(Knock{localMember(kops.EtcdPeer, port), ca, pki.Keyset{}}.call())
	if _, err := (HTTPS{}).Do(ctx, call.going(direct)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAKeyThatCannotSignIsUnproven(t *testing.T) {
	ca := newCA("ca")
	at := localMember(kops.EtcdPeer, serveTLS(t, mutualTLS(ca), http.NotFoundHandler()))
	keyset := pki.Keyset{Keys: []pki.Key{ca}}
	servers := directOnly().TryEtcd(t.Context(), []Knock{{at, pki.Key{ID: "1", Certificate: ca.Certificate}, keyset}, {at, ca, keyset}})
	if got := strings.Join(words.Map(servers, verdictOf), " "); got != "unproven accepted" {
		t.Errorf("got %s", got)
	}
}
