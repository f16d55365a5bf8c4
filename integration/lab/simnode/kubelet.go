// Package simnode simulates a kubelet. It is a real TLS client and server with the node's own certificates,
// but it runs no containers: its pods are goroutines.
package simnode

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/network"
	"rotator/integration/lab/node"
	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

// Kubelet is one simulated node.
type Kubelet struct {
	node.Spec
	// ListenIP is the loopback address of its own server.
	ListenIP string
	// StaticPods are the names of the programs that it shows as mirror pods in kube-system.
	StaticPods []string

	client    kubernetes.Interface
	clientCAs clientCAs
	// present has the names of its pods, as the watch shows them.
	present sync.Map
}

// Run is the kubelet's life. It calls listening once its own server can be reached.
func (k *Kubelet) Run(ctx context.Context, listening func(network.Dialer)) error {
	listener, err := net.Listen("tcp", network.Join(k.ListenIP, 0))
	if err != nil {
		return err
	}
	server := k.server()
	defer server.Close()
	go func() { _ = server.ServeTLS(listener, "", "") }()
	listening(network.To(listener.Addr().String()))

	transport := &http.Transport{
		DialContext:       k.API.DialContext,
		TLSClientConfig:   k.Client.ClientTLS(k.Bundle, ""),
		ForceAttemptHTTP2: true,
	}
	defer transport.CloseIdleConnections()
	k.client, err = kubernetes.NewForConfig(&rest.Config{
		Host:          "https://" + k.APIName,
		Transport:     metered{transport, k},
		QPS:           -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	if err != nil {
		return err
	}
	if err := follow.Retry(ctx, follow.Pace, func() error { return k.register(ctx) }); err != nil {
		return err
	}
	var wg sync.WaitGroup
	wg.Go(func() { k.runPods(ctx) })
	k.heartbeat(ctx)
	wg.Wait()
	return nil
}

// server answers as a kubelet without anonymous access does: 200 to a trusted certificate, and 401 to all else.
func (k *Kubelet) server() *http.Server {
	return &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{k.Server.Parsed}, ClientAuth: tls.RequestClientCert},
		ErrorLog:  log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if chain := r.TLS.PeerCertificates; len(chain) > 0 {
				trusted := x509.VerifyOptions{Roots: k.clientCAs.with(k.Bundle), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
				if _, err := chain[0].Verify(trusted); err == nil {
					_, _ = io.WriteString(w, "ok")
					return
				}
			}
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
		}),
	}
}

// metered puts the kubelet's own calls in the report. A kubelet waits out an outage, so only refusals are failures.
type metered struct {
	next    http.RoundTripper
	kubelet *Kubelet
}

func (m metered) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(request)
	cause := err
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		cause = traffic.ErrUnauthorized
	}
	if result := traffic.Classify(cause); result.Kind != report.Unavailable {
		m.kubelet.Pods.Count("kubelet "+m.kubelet.Name, result)
	}
	return response, err
}

func (k *Kubelet) version() string { return "v" + k.Version }
