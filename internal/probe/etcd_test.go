package probe

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/kops"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

// realEtcd is one member, with the TLS settings that etcd-manager gives it.
type realEtcd struct {
	client, peer Member
	http         *http.Client
}

func runEtcd(t *testing.T, args ...string) {
	program := filepath.Join(cmp.Or(os.Getenv("LAB_TOOLS"), "../../.tools/lab/bin"), "etcd")
	if _, err := os.Stat(program); err != nil || testing.Short() {
		t.Skip("it needs the etcd that `make tools` installs")
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Log(&output)
		}
	})
}

func freePort(t *testing.T) int {
	listener := listen(t)
	defer listener.Close()
	return portOf(listener)
}

func startEtcd(t *testing.T, clientsCA, peersCA pki.Key) realEtcd {
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	e := realEtcd{
		localMember(kops.EtcdClient, freePort(t)), localMember(kops.EtcdPeer, freePort(t)),
		&http.Client{Transport: &http.Transport{TLSClientConfig: mutualTLS(clientsCA)}},
	}
	args := []string{
		"--data-dir=" + filepath.Join(dir, "data"), "--heartbeat-interval=20", "--election-timeout=100", "--initial-cluster=default=" + urlOf(e.peer),
		"--listen-client-urls=" + urlOf(e.client), "--advertise-client-urls=" + urlOf(e.client),
		"--listen-peer-urls=" + urlOf(e.peer), "--initial-advertise-peer-urls=" + urlOf(e.peer),
	}
	for prefix, ca := range map[string]pki.Key{"--": clientsCA, "--peer-": peersCA} {
		leaf := newLeaf(ca)
		key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(leaf.Private))})
		args = append(args, prefix+"client-cert-auth", prefix+"trusted-ca-file="+file(prefix+"ca", pki.Bundle([]pki.Key{ca})),
			prefix+"cert-file="+file(prefix+"crt", pki.Bundle([]pki.Key{leaf})), prefix+"key-file="+file(prefix+"key", key))
	}
	runEtcd(t, args...)
	eventually(t, func() error { return e.put("/started", "") })
	return e
}

func eventually(t *testing.T, try func() error) {
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func urlOf(m Member) string { return fmt.Sprintf("https://%s:%d", m.Address, m.Port.Number) }

func (e realEtcd) put(key, value string) error {
	body := must(json.Marshal(map[string][]byte{"key": []byte(key), "value": []byte(value)}))
	reply, err := e.http.Post(urlOf(e.client)+"/v3/kv/put", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	if reply.Body.Close(); reply.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s", reply.Status)
	}
	return nil
}

func TestARealEtcdTakesOnlyTheCAOfEachPort(t *testing.T) {
	old, clients, peers := newCA("old"), newCA("clients"), newCA("peers")
	keyset := pki.Keyset{Keys: []pki.Key{old, clients, peers}}
	e := startEtcd(t, clients, peers)

	// The relay pod runs this.
	relayed := localMember(kops.EtcdPeer, freePort(t))
	relayAddress := strings.TrimPrefix(urlOf(relayed), "https://")
	runEtcd(t, "gateway", "start", "--listen-addr="+relayAddress, "--endpoints="+strings.TrimPrefix(urlOf(e.peer), "https://"))
	eventually(t, func() error {
		conn, err := net.Dial("tcp", relayAddress)
		if err == nil {
			conn.Close()
		}
		return err
	})

	for name, test := range map[string]struct {
		Member
		want string
	}{
		"the client port":         {e.client, "refused accepted refused"},
		"the peer port":           {e.peer, "refused refused accepted"},
		"the peer port, by relay": {relayed, "refused refused accepted"},
	} {
		for range 20 { // a refusal races with the end of the connection
			servers := directOnly().TryEtcd(t.Context(), []Knock{{test.Member, old, keyset}, {test.Member, clients, keyset}, {test.Member, peers, keyset}})
			if got := strings.Join(words.Map(servers, verdictOf), " "); got != test.want {
				t.Fatalf("%s: %s, want %s: %v", name, got, test.want, words.Map(servers, func(s Server) string { return fmt.Sprint(s.Err) }))
			}
		}
	}
}

func TestCountReadsEveryPageOfARealEtcd(t *testing.T) {
	const current, previous = "k8s:enc:aescbc:v1:new:", "k8s:enc:aescbc:v1:newer:"
	ca := newCA("clients")
	keyset := pki.Keyset{Name: "etcd-clients-ca", PrimaryID: ca.ID, Keys: []pki.Key{ca}}
	e := startEtcd(t, ca, newCA("peers"))
	shelves := []Shelving{{kubeapi.ShelfOf(schema.GroupResource{Resource: "secrets"}), "main", current}}
	closed := localMember(kops.EtcdClient, freePort(t))
	count := func(keyset pki.Keyset) Census {
		return directOnly().Count(t.Context(), []Member{closed, e.peer, e.client}, keyset, shelves)[0]
	}
	if got := count(keyset); got.Err == nil {
		t.Errorf("an etcd without Kubernetes in it passed: %+v", got)
	}

	objects := map[string]string{
		landmark:                     "",
		"/registry/secrets/z/last":   previous + "hunter2",
		"/registry/secrets/z/later":  previous + strings.Repeat("\xff", 1<<20),
		"/registry/secrets/a/plain":  "k8s\x00hunter2 " + current,
		"/registry/secrets0":         previous,
		"/registry/secretstores/a/b": previous,
	}
	for i := range 2 * objectsPerPage {
		objects[fmt.Sprint("/registry/secrets/m/", i)] = current + "hunter2:hunter2:"
	}
	for key, value := range objects {
		if err := e.put(key, value); err != nil {
			t.Fatal(err)
		}
	}
	want := map[string]Strays{previous: {2, "/registry/secrets/z/last"}, "": {1, "/registry/secrets/a/plain"}}
	if got := count(keyset); got.Err != nil || got.Objects != 2*objectsPerPage+3 || !maps.Equal(got.Strays, want) {
		t.Errorf("got %+v", got)
	}

	other := newCA("other")
	if got := count(pki.Keyset{Name: keyset.Name, PrimaryID: other.ID, Keys: []pki.Key{ca, other}}); got.Err == nil || got.Objects > 0 {
		t.Errorf("with a CA that etcd refuses: %+v", got)
	}
}
