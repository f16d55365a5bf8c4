package kubeapi

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"rotator/internal/kube"
	"rotator/pkg/pki"
)

const oneMaster = `{"kind":"NodeList","apiVersion":"v1","items":[{"metadata":{"name":"i-1","uid":"node"},"status":{"conditions":[{"type":"Ready","status":"True"}]}}]}`

// forwardingServer simulates an API server whose one master has a host-network pod.
func forwardingServer(t *testing.T, portForward http.HandlerFunc) *Client {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/namespaces/kube-system/pods/host/portforward", portForward)
	for path, document := range map[string]string{
		"/api/v1/nodes": oneMaster,
		"/api/v1/pods": `{"kind":"PodList","apiVersion":"v1","items":[{"metadata":{"namespace":"kube-system","name":"a"},"status":{"phase":"Running"}},
			{"metadata":{"namespace":"kube-system","name":"host"},"spec":{"hostNetwork":true},"status":{"phase":"Running"}}]}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, document)
		})
	}
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	client, clientErr := NewClient(t.Context(), kube.Endpoint{Server: server.URL})
	signer, keyErr := pki.NewKey("kubernetes-ca", "1")
	root, rootErr := x509.ParseCertificate(server.Certificate().Raw)
	if err := errors.Join(clientErr, keyErr, rootErr); err != nil {
		t.Fatal(err)
	}
	client.UseIdentity(kube.Identity{Signer: signer, Roots: []pki.Key{{ID: "server", Certificate: root}}})
	return client
}

// echoOn4001 is a kubelet's side of a port-forward.
func echoOn4001(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	streams := map[string]chan httpstream.Stream{corev1.StreamTypeError: make(chan httpstream.Stream), corev1.StreamTypeData: make(chan httpstream.Stream)}
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() { <-replied; streams[stream.Headers().Get(corev1.StreamType)] <- stream }()
		return nil
	})
	complaints, data := <-streams[corev1.StreamTypeError], <-streams[corev1.StreamTypeData]
	if data.Headers().Get(corev1.PortHeader) == "4001" {
		_, _ = io.CopyN(data, data, 5)
	} else {
		fmt.Fprint(complaints, "connection refused")
	}
	data.Close()
	complaints.Close()
	<-session.CloseChan()
}

func TestForwardCarriesBytesOrTheKubeletsReason(t *testing.T) {
	client := forwardingServer(t, echoOn4001)
	for port, want := range map[int]string{4001: "hello <nil>", 3996: " connection refused"} {
		conn, err := client.Forward(t.Context(), "i-1", port)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, "hello")
		if read, err := io.ReadAll(conn); fmt.Sprintf("%s %v", read, err) != want {
			t.Errorf("port %d gave %q and %v", port, read, err)
		}
		conn.Close()
	}
	if _, err := client.Forward(t.Context(), "i-2", 4001); err == nil || !strings.Contains(err.Error(), "no Node") {
		t.Errorf("an instance with no Node gave %v", err)
	}
}

func TestForwardSaysWhyItIsRefused(t *testing.T) {
	client := forwardingServer(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, status(403, "Forbidden", `"message":"a policy forbids port-forward"`), http.StatusForbidden)
	})
	if _, err := client.Forward(t.Context(), "i-1", 4001); err == nil || !strings.Contains(err.Error(), "kube-system/host") || !strings.Contains(err.Error(), "a policy forbids") {
		t.Errorf("got %v", err)
	}
}

func TestForwardDoesNotOutlastItsContext(t *testing.T) {
	for name, silent := range map[string]http.HandlerFunc{
		"the API server": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"the port": func(w http.ResponseWriter, r *http.Request) {
			<-spdy.NewResponseUpgrader().UpgradeResponse(w, r, httpstream.NoOpNewStreamHandler).CloseChan()
		},
	} {
		client := forwardingServer(t, silent)
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		began := time.Now()
		conn, err := client.Forward(ctx, "i-1", 4001)
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		if cancel(); err == nil || time.Since(began) > 10*time.Second {
			t.Errorf("where %s is silent: %v after %v", name, err, time.Since(began))
		}
	}
}

func TestTheWayInIsAPodThatLasts(t *testing.T) {
	pod := func(name, kind string) kube.Pod {
		return kube.Pod{Ref: kube.Ref{Namespace: "ns", Name: name}, Workload: kube.Workload{Kind: kind}, HostNetwork: true, Started: true}
	}
	leaving := pod("a", kube.Static)
	leaving.Terminating = true
	if got, err := wayIn([]kube.Pod{leaving, pod("b", kube.Deployment), pod("c", kube.DaemonSet), pod("d", kube.Static)}); err != nil || got.Name != "d" {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := wayIn([]kube.Pod{leaving, {Started: true}}); err == nil {
		t.Errorf("got %v", got)
	}
}
