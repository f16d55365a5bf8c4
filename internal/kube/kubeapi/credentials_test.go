package kubeapi

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rotator/internal/kube"
)

func TestANamespaceWithoutItsRootCAIsNotOverlooked(t *testing.T) {
	client := simulatedServer(t, map[string]string{
		"/api/v1/namespaces": `{"items":[{"metadata":{"name":"shop"}},{"metadata":{"name":"new"}}]}`,
		"/api/v1/configmaps": `{"items":[{"metadata":{"namespace":"shop"},"data":{"ca.crt":"a"}},{"metadata":{"namespace":"terminating"},"data":{"ca.crt":"b"}}]}`,
	}, http.NotFound)
	got, err := client.RootCAs(t.Context())
	if diff := cmp.Diff(map[string][]byte{"shop": []byte("a"), "new": nil}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestARefusedReissueQuotesNoValue(t *testing.T) {
	for message, want := range map[string]string{
		"the webhook dislikes VALUE":                      "admission webhook",
		"data: VALUE: field is immutable when it is such": "the Secret is immutable",
	} {
		client := simulatedServer(t, nil, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, status(http.StatusForbidden, "Forbidden", fmt.Sprintf(`"message":%q`, message)))
		})
		if got := fmt.Sprint(client.ReissueToken(t.Context(), kube.Ref{Namespace: "shop", Name: "token"})); strings.Contains(got, "VALUE") || !strings.Contains(got, want) {
			t.Errorf("%q became %q", message, got)
		}
	}
}
