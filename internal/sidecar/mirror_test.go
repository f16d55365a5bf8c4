package sidecar

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"rotator/internal/consumers"
)

type secretEvent struct {
	Type   watch.EventType `json:"type"`
	Object corev1.Secret   `json:"object"`
}

// simulatedAPI serves an empty list of Secrets, and then the events that it is sent.
func simulatedAPI(t *testing.T) (server *httptest.Server, send func(watch.EventType, Files)) {
	events := make(chan secretEvent)
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case query.Get("fieldSelector") != "metadata.name=db" || query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusForbidden)
		case !query.Has("watch"):
			_, _ = w.Write([]byte(`{"kind":"SecretList","apiVersion":"v1","metadata":{"resourceVersion":"1"}}`))
		default:
			for {
				w.(http.Flusher).Flush()
				select {
				case event := <-events:
					_ = json.NewEncoder(w).Encode(event)
				case <-r.Context().Done():
					return
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	return server, func(kind watch.EventType, data Files) {
		events <- secretEvent{kind, corev1.Secret{
			TypeMeta:   metav1.TypeMeta{Kind: "Secret", APIVersion: "v1"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", ResourceVersion: time.Now().Format("150405000000")},
			Data:       data,
		}}
	}
}

func newMirror(t *testing.T, server *httptest.Server, directory *Directory) *Mirror {
	core, err := coreclient.NewForConfig(&rest.Config{Host: server.URL})
	must(t, err)
	refs := []consumers.Ref{{Kind: consumers.Secret, Name: "db", Key: "password"}}
	return &Mirror{API: core.RESTClient(), Namespace: "shop", Refs: refs, Directory: directory}
}

func TestMirrorKeepsTheLastGoodFiles(t *testing.T) {
	t.Parallel()
	server, send := simulatedAPI(t)
	directory := openDirectory(t, t.TempDir())
	password := func() string { return readFile(directory.join("password")) }
	told := &journal{}
	log, _ := run(t, &Sidecar{Source: newMirror(t, server, directory), StateDir: directory.path, Notifiers: []Notifier{told}})

	send(watch.Added, Files{"password": []byte("1"), "other": nil})
	eventually(t, "1", password)
	if _, err := os.Lstat(directory.join("other")); err == nil {
		t.Error("a key that was not asked for was written")
	}
	send(watch.Modified, Files{"other": nil})
	log.await(t, "secret/db has no key password")
	send(watch.Deleted, nil)
	log.await(t, "secret/db does not exist")
	eventually(t, "1", password)

	send(watch.Added, Files{"password": []byte("2")})
	eventually(t, "[password]", told.String)
	eventually(t, "2", password)
}

func TestChildStartsOnTheLastGoodFilesWhileTheAPIIsAway(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	directory := openDirectory(t, t.TempDir())
	must(t, directory.Write(Files{"password": []byte("1")}))
	logPath := filepath.Join(t.TempDir(), "log")
	child := &Child{Command: []string{os.Args[0], helperFlag, "app", directory.path, logPath}, StopTimeout: time.Second}
	run(t, &Sidecar{Source: newMirror(t, server, directory), Child: child})
	eventually(t, "start file=1 env=\n", func() string { return readFile(logPath) })
}
