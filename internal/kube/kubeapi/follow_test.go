package kubeapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rotator/internal/kube"
	"rotator/internal/words"
)

func nodeNamed(name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":%q,"resourceVersion":"2"}}`, name)
}

func TestTheCacheFollowsAServerThatForgetsItsHistory(t *testing.T) {
	events := make(chan string)
	var lastPage atomic.Value
	lastPage.Store("b")
	client := simulatedServer(t, nil, func(w http.ResponseWriter, r *http.Request) {
		query, ofNodes := r.URL.Query(), r.URL.Path == "/api/v1/nodes"
		switch {
		case query.Has("watch") && !ofNodes:
			<-r.Context().Done()
		case query.Has("watch"):
			for w.(http.Flusher).Flush(); ; w.(http.Flusher).Flush() {
				select {
				case event := <-events:
					fmt.Fprintln(w, event)
				case <-r.Context().Done():
					return
				}
			}
		case !ofNodes:
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"}}`)
		case !query.Has("continue"):
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1","continue":"more"},"items":[%s]}`, nodeNamed("a"))
		case lastPage.Load() == "":
			http.Error(w, "away", http.StatusServiceUnavailable)
		default:
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[%s]}`, nodeNamed(lastPage.Load().(string)))
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client.watching, client.lifetime, client.stopFollowing = client.typed, ctx, func() {}
	await := func(want string) {
		t.Helper()
		for {
			changed := client.Changed()
			got := strings.Join(words.Map(client.Nodes(), func(node kube.Node) string { return node.Name }), " ")
			if got == want {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				t.Fatalf("the cache holds %q, want %q", got, want)
			}
		}
	}

	if err := client.Sync(ctx); err != nil {
		t.Fatal(err)
	}
	await("a b")
	events <- `{"type":"ADDED","object":` + nodeNamed("c") + `}`
	await("a b c")

	lastPage.Store("")
	if err := client.Sync(ctx); err == nil {
		t.Error("half a list passed for a whole one")
	}
	events <- `{"type":"DELETED","object":` + nodeNamed("a") + `}`
	await("b c")

	lastPage.Store("d")
	events <- `{"type":"ERROR","object":` + status(http.StatusGone, "Expired", `"message":"too old"`) + `}`
	await("a d")
}
