package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rotator/internal/kube"
)

// simulatedServer answers reads with these documents, by path, and leaves all else to the handler.
func simulatedServer(t *testing.T, documents map[string]string, other http.HandlerFunc) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if document, fixed := documents[r.URL.Path]; fixed && r.Method == http.MethodGet {
			fmt.Fprint(w, document)
		} else {
			other(w, r)
		}
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	return &Client{typed: kubernetes.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config)}
}

func status(code int, reason, more string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,%s}`, code, reason, more)
}

func TestOnlyTheAPIServerCanSayThatAnObjectIsGone(t *testing.T) {
	documents := map[string]string{
		"/api/v1/nodes/n":                 `{"apiVersion":"v1","kind":"Node","metadata":{"name":"n","ownerReferences":[{"kind":"NodeClaim","name":"claim"}]}}`,
		"/apis/karpenter.sh/v1/nodepools": `{"apiVersion":"karpenter.sh/v1","kind":"NodePoolList","items":[{"metadata":{"name":"pool"}}]}`,
	}
	ref := kube.Ref{Namespace: "shop", Name: "db"}
	writes := map[string]func(context.Context, *Client) error{
		"Evict":                        func(ctx context.Context, c *Client) error { return c.Evict(ctx, kube.Pod{Ref: ref}) },
		"DeletePod":                    func(ctx context.Context, c *Client) error { return c.DeletePod(ctx, kube.Pod{Ref: ref}) },
		"MarkNode":                     func(ctx context.Context, c *Client) error { return c.MarkNode(ctx, "n", kube.Fenced) },
		"MarkNode, at its read":        func(ctx context.Context, c *Client) error { return c.MarkNode(ctx, "unread", kube.Fenced) },
		"DeleteNode":                   func(ctx context.Context, c *Client) error { return c.DeleteNode(ctx, "n") },
		"ReissueToken":                 func(ctx context.Context, c *Client) error { return c.ReissueToken(ctx, ref) },
		"HoldDrift":                    func(ctx context.Context, c *Client) error { return c.HoldDrift(ctx, true) },
		"DriftNodeClaim":               func(ctx context.Context, c *Client) error { return c.DriftNodeClaim(ctx, "n") },
		"DeleteNodeClaim":              func(ctx context.Context, c *Client) error { return c.DeleteNodeClaim(ctx, "n") },
		"DeleteNodeClaim, at its read": func(ctx context.Context, c *Client) error { return c.DeleteNodeClaim(ctx, "unread") },
		"removing the probe Secret":    func(ctx context.Context, c *Client) error { return c.removeSample(ctx) },
		"rehearsing a deletion": func(ctx context.Context, c *Client) error {
			return c.Rehearse(ctx, kube.Rehearsal{Write: kube.DeletingPod, Ref: ref})
		},
	}
	for who, test := range map[string]struct {
		body string // NAME stands for the object's
		gone bool
	}{
		"the API server":                {status(404, "NotFound", `"details":{"name":"NAME"}`), true},
		"a webhook":                     {status(404, "NotFound", `"message":"admission webhook denied the request"`), false},
		"a server without the resource": {status(404, "NotFound", `"details":{}`), false},
		"the API server, of another":    {status(404, "NotFound", `"details":{"name":"other"}`), false},
		"a proxy":                       {"no such page", false},
	} {
		client := simulatedServer(t, documents, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, strings.ReplaceAll(test.body, "NAME", path.Base(strings.TrimSuffix(r.URL.Path, "/eviction"))))
		})
		for name, write := range writes {
			if err := write(t.Context(), client); (err == nil) != test.gone {
				t.Errorf("%s, with a 404 from %s: %v", name, who, err)
			}
		}
	}
}

func TestAnswersToAnEviction(t *testing.T) {
	for name, test := range map[string]struct {
		code       int
		body       string
		done, wait bool
		hint       string
	}{
		"granted":                {201, `{}`, true, false, ""},
		"the name has a new pod": {409, status(409, "Conflict", `"message":"Precondition failed: UID in precondition: a, UID in object meta: b"`), true, false, ""},
		"a budget":               {429, status(429, "TooManyRequests", `"details":{"causes":[{"reason":"DisruptionBudget"}]}`), false, true, "PodDisruptionBudget"},
		"a webhook that waits":   {429, status(429, "TooManyRequests", `"message":"migrating"`), false, true, "admission webhook"},
		"another conflict":       {409, status(409, "Conflict", `"message":"busy"`), false, false, "what refuses"},
		"two budgets":            {500, status(500, "InternalError", `"message":"more than one PodDisruptionBudget"`), false, false, "what refuses"},
	} {
		requests := 0
		client := simulatedServer(t, nil, func(w http.ResponseWriter, _ *http.Request) {
			requests++
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(test.code)
			fmt.Fprint(w, test.body)
		})
		err := client.Evict(t.Context(), kube.Pod{Ref: kube.Ref{Namespace: "shop", Name: "db"}, UID: "a"})
		if (err == nil) != test.done || errors.Is(err, kube.ErrBudget) != test.wait || !strings.Contains(kube.HintFor(err), test.hint) || requests != 1 {
			t.Errorf("%s: %v, with the hint %q, after %d requests", name, err, kube.HintFor(err), requests)
		}
	}
}
