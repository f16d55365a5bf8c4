package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"time"

	"rotator/pkg/pki"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 10 * time.Second
)

// Endpoint is the way to a cluster's API. It carries no credential.
type Endpoint struct {
	Server        string
	TLSServerName string
	ProxyURL      string
}

// Transport returns a transport that believes only these CAs and presents this certificate, if any.
func (e Endpoint) Transport(roots []pki.Key, certificate *tls.Certificate) (*http.Transport, error) {
	proxy := http.ProxyFromEnvironment
	if e.ProxyURL != "" {
		parsed, err := url.Parse(e.ProxyURL)
		if err != nil {
			return nil, errors.New("the kubeconfig's proxy-url is not a URL")
		}
		proxy = http.ProxyURL(parsed)
	}
	config := &tls.Config{ServerName: e.TLSServerName, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	for _, root := range roots {
		config.RootCAs.AddCert(root.Certificate)
	}
	if certificate != nil {
		// Go would withhold a certificate whose CA the server does not name, and a refusal would prove nothing.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return &http.Transport{Proxy: proxy, DialContext: dialAny, TLSClientConfig: config, TLSHandshakeTimeout: handshakeTimeout}, nil
}

// dialAny tries a name's addresses in random order. Each address of a network
// load balancer may lead to the masters of one zone only.
func dialAny(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	dialer := net.Dialer{Timeout: dialTimeout}
	for _, i := range rand.Perm(len(addresses)) {
		var conn net.Conn
		if conn, err = dialer.DialContext(ctx, network, net.JoinHostPort(addresses[i], port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}
