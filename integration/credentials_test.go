package integration

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab"
	"rotator/integration/lab/certs"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
)

type credentialKind string

const (
	adminCertificate credentialKind = "certificate"
	accountToken     credentialKind = "service account's token"
	staticToken      credentialKind = "static token"
)

// heldCredentials are what someone outside the cluster could hold. None is bound to a pod.
type heldCredentials struct {
	certificate certs.Pair
	tokens      map[credentialKind]string
}

func takeCredentials(t *testing.T, l *labtest.Lab) heldCredentials {
	t.Helper()
	ca := must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t)
	signer := must(ca.Pair(ca.SigningID()))(t)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	issued := must(l.Kube.CoreV1().ServiceAccounts("kube-system").CreateToken(t.Context(), "default", request, metav1.CreateOptions{}))(t)
	return heldCredentials{
		certificate: must(signer.Issue(certs.Admin("outsider")))(t),
		tokens: map[credentialKind]string{
			accountToken: issued.Status.Token,
			staticToken:  string(must(l.Store.Secret(t.Context(), "admin"))(t)),
		},
	}
}

// expect tries the credentials of these kinds, or else all of them, on new connections through the balancer.
func (h heldCredentials) expect(t *testing.T, l *labtest.Lab, status int, kinds ...credentialKind) {
	t.Helper()
	if len(kinds) == 0 {
		kinds = []credentialKind{adminCertificate, accountToken, staticToken}
	}
	cluster := operatorsCluster(t, l)
	proxy := http.ProxyURL(must(url.Parse(cluster.ProxyURL))(t))
	// Trusting the present CA leaves only the server to refuse.
	bundle := must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t).Bundle()
	for _, kind := range kinds {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.Server+"/api", nil))(t)
		config := &tls.Config{RootCAs: certs.Pool(bundle), ServerName: lab.APIName}
		if kind == adminCertificate {
			config = h.certificate.ClientTLS(bundle, lab.APIName)
		} else {
			request.Header.Set("Authorization", "Bearer "+h.tokens[kind])
		}
		client := http.Client{Transport: &http.Transport{Proxy: proxy, TLSClientConfig: config, DisableKeepAlives: true}, Timeout: 20 * time.Second}
		for range 6 { // enough to meet every master
			response, err := client.Do(request)
			if err != nil {
				t.Fatalf("the %s: %v", kind, err)
			}
			response.Body.Close()
			if response.StatusCode != status {
				t.Fatalf("the %s got %d, want %d", kind, response.StatusCode, status)
			}
		}
	}
}
