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
