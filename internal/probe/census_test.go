package probe

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/words"
	"rotator/pkg/pki"
)

func TestShelveFollowsTheFirstRuleAndTheSpecsClusters(t *testing.T) {
	var shelves []kube.Shelf
	for _, name := range []string{"secrets", "configmaps", "events", "nodes", "leases.coordination.k8s.io", "deployments.apps", "nodes.example.com"} {
		shelves = append(shelves, kubeapi.ShelfOf(schema.ParseGroupResource(name)))
	}
	rules := []kops.EncryptionRule{{Resources: []string{"configmaps"}}, {Resources: []string{"*.apps", "secrets"}, Prefix: "a"}, {Resources: []string{"*.*"}, Prefix: "b"}}
	got := words.Map(Shelve(shelves, rules, []kops.EtcdCluster{{Name: "main"}, {Name: "events"}}), func(s Shelving) string { return s.Cluster + " " + s.Prefix + " " + s.Want })
	want := []string{
		"main /registry/secrets/ a", "events /registry/events/ b", "main /registry/minions/ b", "main /registry/leases/ b",
		"main /registry/deployments/ a", "main /registry/example.com/nodes/ b",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestListFailsOnWhatIsNotEtcdsAnswerAndQuotesNone(t *testing.T) {
	ca := newCA("ca")
	list := func(server pki.Key, body string) error {
		config := mutualTLS(server)
		config.ClientCAs.AddCert(ca.Certificate)
		port := serveTLS(t, config, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		call := must(Knock{localMember(kops.EtcdClient, port), ca, pki.Keyset{Keys: []pki.Key{ca}}}.call())
		return HTTPS{}.List(t.Context(), call.going(direct), "/registry/secrets/", func(Stored) {})
	}
	for _, body := range []string{"", "hunter2", "{}", `{"header":{},"kvs":[{"value":"hunter2!"}]}`, `{"header":{},"more":true}`, `{"header":{},"kvs":[{"key":"eg=="}],"more":true}`} {
		if err := list(ca, body); !errors.Is(err, errNotEtcd) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", body, err)
		}
	}
	if err := list(ca, `{"header":{}}`); err != nil {
		t.Errorf("an empty range gave %v", err)
	}
	if err := list(newCA("foreign"), `{"header":{}}`); err == nil {
		t.Error("a server with a foreign certificate was believed")
	}
}
