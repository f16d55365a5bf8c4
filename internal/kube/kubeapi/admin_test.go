package kubeapi

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"rotator/internal/kube"
	"rotator/pkg/pki"
)

func TestTheNextRequestUsesANewIdentity(t *testing.T) {
	var cas pki.Keyset
	for range 2 {
		key, err := pki.NewKey("kubernetes-ca", pki.NewKeyID(time.Now()))
		if err != nil {
			t.Fatal(err)
		}
		cas = cas.Add(key)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signer, _ := cas.Issuer(r.TLS.PeerCertificates[0])
		fmt.Fprint(w, signer.ID)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	client, err := NewClient(t.Context(), kube.Endpoint{Server: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	signerSeen := func(identity kube.Identity) string {
		client.UseIdentity(identity)
		response, err := client.http.Get(server.URL)
		if err != nil {
			if !errors.As(err, &x509.UnknownAuthorityError{}) {
				t.Fatal(err)
			}
			return "none"
		}
		defer response.Body.Close()
		id, _ := io.ReadAll(response.Body)
		return string(id)
	}

	roots := []pki.Key{{ID: "server", Certificate: server.Certificate()}}
	for _, signer := range cas.Keys {
		if got := signerSeen(kube.Identity{Signer: signer, Roots: roots}); got != signer.ID {
			t.Errorf("the server saw the signer %q, want %s", got, signer.ID)
		}
	}
	if got := signerSeen(kube.Identity{Signer: cas.Keys[1], Roots: cas.Keys}); got != "none" {
		t.Error("a connection outlived the trust in its server")
	}
}

func TestOnlyAReadIsRepeatedAtOnceWhenItsConnectionIsCut(t *testing.T) {
	ca, err := pki.NewKey("kubernetes-ca", pki.NewKeyID(time.Now()))
	if err != nil {
		t.Fatal(err)
	}
	for method, want := range map[string]int32{http.MethodGet: 2, http.MethodPost: 1} {
		var requests atomic.Int32
		server := httptest.NewUnstartedServer(nil)
		server.EnableHTTP2, server.Config.Handler = true, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if requests.Add(1) == 1 {
				server.CloseClientConnections()
			}
		})
		server.StartTLS()
		transport := &adminTransport{endpoint: kube.Endpoint{Server: server.URL}}
		transport.use(kube.Identity{Signer: ca, Roots: []pki.Key{{ID: "server", Certificate: server.Certificate()}}})

		response, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), method, server.URL, nil))
		if err == nil {
			response.Body.Close()
		}
		if got := requests.Load(); got != want || (err == nil) != (method == http.MethodGet) {
			t.Errorf("%s was sent %d times, want %d: %v", method, got, want, err)
		}
		server.Close()
	}
}
