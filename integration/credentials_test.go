package integration

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kops/upup/pkg/fi"
	"k8s.io/kops/util/pkg/vfs"

	"rotator/integration/lab"
	"rotator/integration/lab/certs"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/state"
)

// must returns a function that unwraps a result or fails the test.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// heldCredentials are what someone outside the cluster could hold. None is bound to a pod.
type heldCredentials struct {
	certificate certs.Pair
	tokens      map[string]string
}

func takeCredentials(t *testing.T, l *labtest.Lab) heldCredentials {
	t.Helper()
	ca := must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	issued := must(l.Kube.CoreV1().ServiceAccounts("kube-system").CreateToken(t.Context(), "default", request, metav1.CreateOptions{}))(t)
	return heldCredentials{
		certificate: must(must(ca.Pair(ca.SigningID()))(t).Issue(certs.Admin("outsider")))(t),
		tokens: map[string]string{
			"service account's token": issued.Status.Token,
			"static token":            string(must(l.Store.Secret(t.Context(), "admin"))(t)),
		},
	}
}

// expect tries the credentials, or just those named, on new connections through the balancer.
func (h heldCredentials) expect(t *testing.T, l *labtest.Lab, status int, only ...string) {
	t.Helper()
	kubeconfig := must(clientcmd.LoadFromFile(l.Dir.Kubeconfig()))(t)
	cluster := kubeconfig.Clusters[kubeconfig.Contexts[lab.ClusterName].Cluster]
	try := func(name, token string) {
		t.Helper()
		if len(only) > 0 && !slices.Contains(only, name) {
			return
		}
		config := h.certificate.ClientTLS(must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t).Bundle(), lab.APIName)
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.Server+"/api", nil))(t)
		if token != "" {
			config = &tls.Config{RootCAs: config.RootCAs, ServerName: config.ServerName}
			request.Header.Set("Authorization", "Bearer "+token)
		}
		transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse(cluster.ProxyURL))(t)), TLSClientConfig: config, DisableKeepAlives: true}
		for range 6 { // enough to meet every master
			response, err := (&http.Client{Transport: transport, Timeout: 20 * time.Second}).Do(request)
			if err != nil {
				t.Fatalf("the %s: %v", name, err)
			}
			response.Body.Close()
			if response.StatusCode != status {
				t.Fatalf("the %s got %d, want %d", name, response.StatusCode, status)
			}
		}
	}
	try("certificate", "")
	for name, token := range h.tokens {
		try(name, token)
	}
}

// storeFiles returns every file of the cluster in the state store, by its path.
func storeFiles(t *testing.T, l *labtest.Lab) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, name := range must(l.Store.List(t.Context(), ""))(t) {
		files[name] = must(l.Store.Read(t.Context(), name))(t)
	}
	return files
}

// keysetsByKops reads every keyset with kOps' own keystore.
func keysetsByKops(t *testing.T, l *labtest.Lab) map[string]*fi.Keyset {
	t.Helper()
	root := vfs.NewMemFSPath(vfs.NewMemFSContext(), "cluster")
	keysets := map[string]*fi.Keyset{}
	for name, data := range storeFiles(t, l) {
		if path.Base(name) != "keyset.yaml" {
			continue
		}
		if err := root.Join(name).WriteFile(t.Context(), bytes.NewReader(data), nil); err != nil {
			t.Fatal(err)
		}
		keyset := path.Base(path.Dir(name))
		keysets[keyset] = must(fi.NewVFSKeystoreReader(root.Join("pki")).FindKeyset(t.Context(), keyset))(t)
	}
	if len(keysets) < 8 {
		t.Fatalf("the store has only %d keysets", len(keysets))
	}
	return keysets
}

// expectRotated checks that each keyset has exactly one more key, which alone is trusted and signs.
func expectRotated(t *testing.T, before, after map[string]*fi.Keyset) {
	t.Helper()
	for name, was := range before {
		now := after[name]
		if len(now.Items) != len(was.Items)+1 || was.Items[now.Primary.Id] != nil {
			t.Errorf("%s went from %d keys to %d, and %s signs", name, len(was.Items), len(now.Items), now.Primary.Id)
		}
		for id, item := range now.Items {
			if trusted := item.DistrustTimestamp == nil; trusted != (id == now.Primary.Id) || item.PrivateKey == nil {
				t.Errorf("key %s of %s: trusted %v, private key kept %v", id, name, trusted, item.PrivateKey != nil)
			}
		}
	}
}

// secretMaterial collects pieces of every key and token in the store, in the forms that a leak would take.
func secretMaterial(t *testing.T, l *labtest.Lab) []string {
	t.Helper()
	var pieces []string
	for _, keyset := range keysetsByKops(t, l) {
		for _, item := range keyset.Items {
			private := must(item.PrivateKey.AsString())(t)
			pieces = append(pieces, strings.Split(private, "\n")[2], base64.StdEncoding.EncodeToString([]byte(private))[120:180])
		}
	}
	for name := range storeFiles(t, l) {
		if secret, isSecret := strings.CutPrefix(name, "secrets/"); isSecret {
			value := must(l.Store.Secret(t.Context(), secret))(t)
			pieces = append(pieces, string(value), base64.StdEncoding.EncodeToString(value))
			for line := range strings.Lines(string(value)) {
				if _, key, found := strings.Cut(line, "secret: "); found {
					pieces = append(pieces, strings.TrimSpace(key))
				}
			}
		}
	}
	return append(pieces, "PRIVATE KEY", "eyJhbGciOi")
}

// leakIn says where a piece of secret material shows, without showing it.
func leakIn(texts map[string]string, pieces []string) error {
	var leaks []error
	for name, text := range texts {
		if slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) }) {
			leaks = append(leaks, errors.New("secret material is in "+name))
		}
	}
	return errors.Join(leaks...)
}
