package kube

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"
)

// Dial opens a plain connection to an address, through the proxy that a request to it would take.
func (e Endpoint) Dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	transport, err := e.Transport(nil, nil)
	if err != nil {
		return nil, err
	}
	via, err := transport.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: address}})
	switch {
	case err != nil:
		return nil, errors.New("HTTPS_PROXY is not a URL") // the parser's error could quote a password
	case via == nil:
		return dialAny(ctx, "tcp", address)
	case strings.HasPrefix(via.Scheme, "socks5"):
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	return connect(ctx, via, address)
}

// connect is the CONNECT that net/http makes for its own requests, and does not offer alone.
func connect(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	conn, err := dialAny(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), via.Scheme)))
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), MinVersion: tls.VersionTLS12})
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	var reply *http.Response
	if err = request.Write(conn); err == nil {
		// No TLS server speaks first, so the buffer takes nothing but the reply.
		reply, err = http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the body is the connection
	}
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %d", reply.StatusCode)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, cmp.Or(ctx.Err(), err))
	}
	return conn, nil
}
