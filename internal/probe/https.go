package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"rotator/internal/kube"
)

const (
	requestTimeout = 15 * time.Second
	largestBody    = 1 << 20
)

// HTTPS is the real Transport. Instances are reached through the API's proxy, if it has one.
type HTTPS struct {
	Endpoint kube.Endpoint
	// InternalName is in every API server's certificate.
	InternalName string
	// Forward leads to a port on an instance's loopback, through the API server.
	Forward func(ctx context.Context, instanceID string, port int) (net.Conn, error)
}

// Do implements Transport.
func (h HTTPS) Do(ctx context.Context, request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if request.Target == Etcd {
		return h.handshake(ctx, request)
	}
	server, transport, err := h.route(ctx, request)
	if err != nil {
		return Response{}, err
	}
	transport.DisableKeepAlives = true
	sent, err := newRequest(ctx, server, request)
	if err != nil {
		return Response{}, err
	}
	reply, err := transport.RoundTrip(sent)
	if err != nil {
		return Response{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, largestBody))
	return Response{reply.StatusCode, body, reply.TLS.PeerCertificates[0], reply.TLS.PeerCertificates[1:]}, err
}

// route's connections last no longer than ctx.
func (h HTTPS) route(ctx context.Context, request Request) (server string, transport *http.Transport, err error) {
	if request.Target == Issuer {
		if !strings.HasPrefix(request.Address, "https://") {
			return "", nil, fmt.Errorf("%q is not an HTTPS URL", request.Address)
		}
		return strings.TrimSuffix(request.Address, "/"), &http.Transport{Proxy: http.ProxyFromEnvironment}, nil
	}
	if transport, err = h.Endpoint.Transport(request.Roots, request.Certificate); err != nil {
		return "", nil, err
	}
	server = h.Endpoint.Server
	switch request.Target {
	case APIServer:
		server, transport.TLSClientConfig.ServerName = "https://"+net.JoinHostPort(request.Address, "443"), h.InternalName
	case Kubelet, Etcd:
		server, transport.Proxy = "https://"+request.hostPort(), nil
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return h.dial(ctx, request) }
		verifyChainOnly(transport.TLSClientConfig)
	}
	return server, transport, nil
}

func (h HTTPS) dial(ctx context.Context, request Request) (net.Conn, error) {
	if request.ForwardTo != "" {
		return h.Forward(ctx, request.ForwardTo, request.Port)
	}
	return h.Endpoint.Dial(ctx, request.hostPort())
}

func (r Request) hostPort() string { return net.JoinHostPort(r.Address, strconv.Itoa(r.Port)) }

func newRequest(ctx context.Context, server string, request Request) (*http.Request, error) {
	method := http.MethodGet
	if request.Body != nil {
		method = http.MethodPost
	}
	sent, err := http.NewRequestWithContext(ctx, method, server+request.Path, bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	sent.Header.Set("User-Agent", "rotator-probe")
	if request.Body != nil {
		sent.Header.Set("Content-Type", "application/json")
	}
	if request.Bearer != "" {
		sent.Header.Set("Authorization", "Bearer "+request.Bearer)
	}
	if request.RemoteUser != "" {
		sent.Header.Set("X-Remote-User", request.RemoteUser)
	}
	return sent, nil
}

// verifyChainOnly suits kubelets and etcd, whose certificates name them differently from one kOps to the next.
func verifyChainOnly(config *tls.Config) {
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs})
		return err
	}
}
