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
}

// Do implements Transport.
func (h HTTPS) Do(ctx context.Context, request Request) (Response, error) {
	server, transport, err := h.route(request)
	if err != nil {
		return Response{}, err
	}
	transport.DisableKeepAlives = true
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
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
	return Response{reply.StatusCode, body, reply.TLS.PeerCertificates[0]}, err
}

func (h HTTPS) route(request Request) (server string, transport *http.Transport, err error) {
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
	case Kubelet:
		server = "https://" + net.JoinHostPort(request.Address, "10250")
		verifyChainOnly(transport.TLSClientConfig)
	}
	return server, transport, nil
}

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

// verifyChainOnly suits kubelets, whose certificates name them differently from one kOps to the next.
func verifyChainOnly(config *tls.Config) {
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs})
		return err
	}
}
