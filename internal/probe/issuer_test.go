package probe

import (
	"context"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"rotator/pkg/pki"
)

type answering string

func (body answering) Do(context.Context, Request) (Response, error) {
	return Response{Status: http.StatusOK, Body: []byte(body)}, nil
}

func (answering) List(context.Context, Request, string, func(Stored)) error { return errNotEtcd }

func TestIssuerKeysGoesByTheKeyAndNotItsName(t *testing.T) {
	var keys []pki.Key
	for _, id := range []string{"1", "2"} {
		key, err := pki.NewKey("service-account", id)
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	// As nodeup registers it: under its ID in the keyset.
	modulus := base64.RawURLEncoding.EncodeToString(keys[1].Certificate.PublicKey.(*rsa.PublicKey).N.Bytes())
	registered := fmt.Sprintf(`{"keys":[{"use":"sig","kty":"RSA","kid":"2","alg":"RS256","n":%q,"e":"AQAB"}]}`, modulus)
	for body, want := range map[string][]string{registered: {"2"}, `{"keys":null}`: nil} {
		if got, err := (&Prober{Transport: answering(body)}).IssuerKeys(t.Context(), "", keys); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, want %v: %v", got, want, err)
		}
	}
	if _, err := (&Prober{Transport: answering("<html>")}).IssuerKeys(t.Context(), "", keys); err == nil {
		t.Error("a page passed for a JWKS")
	}
}

func TestAnIssuerNeedsAPublicCertificate(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	for url, cause := range map[string]string{server.URL: "certificate", strings.Replace(server.URL, "https", "http", 1): "not an HTTPS URL"} {
		if _, err := (&Prober{Transport: HTTPS{}}).IssuerKeys(t.Context(), url, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", url, err)
		}
	}
}
