package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"rotator/pkg/pki"
)

// handshakeTries allows for a refusal that is lost to the reset that follows it.
const handshakeTries = 3

// Neither reads nor changes anything of a member's.
const (
	http2Greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00" // and empty settings
	http1Greeting = "GET /version HTTP/1.1\r\nHost: etcd\r\nUser-Agent: rotator-probe\r\nConnection: close\r\n\r\n"
)

// distrustAlerts are bad_certificate, which older servers send, and unknown_ca.
var distrustAlerts = []tls.AlertError{42, 48}

var errNoVerdict = errors.New("it hung up with no verdict on the certificate")

// handshake learns whether a port takes a client certificate. It believes any server, and returns
// its certificate: nothing secret is sent, and a member with the wrong CA is what is being looked for.
func (h HTTPS) handshake(ctx context.Context, request Request) (response Response, err error) {
	for range handshakeTries {
		if response, err = h.shakeOnce(ctx, request); !errors.Is(err, errNoVerdict) {
			break
		}
	}
	return response, err
}

func (h HTTPS) shakeOnce(ctx context.Context, request Request) (Response, error) {
	wire, err := h.dial(ctx, request)
	if err != nil {
		return Response{}, err
	}
	defer wire.Close()
	defer context.AfterFunc(ctx, func() { wire.Close() })()

	// etcd's peer port agrees to HTTP/2, and then hangs up on it.
	var protocols []string
	if request.GRPC {
		protocols = []string{"h2", "http/1.1"}
	}
	var response Response
	conn := tls.Client(wire, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: protocols, InsecureSkipVerify: true, //nolint:gosec // see handshake
		VerifyConnection: func(state tls.ConnectionState) error {
			response.Certificate = state.PeerCertificates[0]
			return nil
		},
		// Go would withhold a certificate whose CA the server does not name.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return request.Certificate, nil },
	})
	switch err = greet(conn); {
	case err == nil:
		response.Status = http.StatusOK
	case response.Certificate == nil || ctx.Err() != nil:
		return Response{}, cmp.Or(ctx.Err(), err)
	case slices.ContainsFunc(distrustAlerts, func(alert tls.AlertError) bool { return received(alert, err) }):
		response.Status = http.StatusUnauthorized
	default:
		return Response{}, fmt.Errorf("%w: %w", errNoVerdict, err)
	}
	return response, nil
}

// greet waits for the server's first word, because under TLS 1.3 a refusal comes after the handshake.
func greet(conn *tls.Conn) error {
	if err := conn.Handshake(); err != nil {
		return err
	}
	greeting := http1Greeting
	if conn.ConnectionState().NegotiatedProtocol == "h2" {
		greeting = http2Greeting
	}
	_, _ = conn.Write([]byte(greeting)) // a server that has hung up has left its reason to be read
	if n, err := conn.Read(make([]byte, 1)); n == 0 {
		return err
	}
	return nil
}

// received compares words, since crypto/tls does not export the type of an alert from the other side.
func received(alert tls.AlertError, err error) bool {
	remote, found := errors.AsType[*net.OpError](err)
	return found && remote.Op == "remote error" && remote.Err.Error() == alert.Error()
}

// metStranger reports whether a handshake's server has a certificate from none of the request's roots.
func (r Request) metStranger(response Response) bool {
	if r.Target != Etcd {
		return false // the handshake would have failed
	}
	_, known := pki.Keyset{Keys: r.Roots}.Issuer(response.Certificate)
	return !known
}
