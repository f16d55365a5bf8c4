// Package probe gathers live evidence of what servers present and accept.
package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"rotator/pkg/pki"
)

// Transport makes each request on a new connection, because an open one was
// authenticated under what was trusted then.
type Transport interface {
	Do(ctx context.Context, request Request) (Response, error)
}

// Request is one HTTPS request.
type Request struct {
	Target      Target
	Address     string // of the instance; unused for Balancer
	Path        string
	Body        []byte    // POSTed as JSON when not nil
	Roots       []pki.Key // the server's certificate must come from one of these
	Certificate *tls.Certificate
	Bearer      string
	RemoteUser  string // sent as the aggregation layer's front proxy would
}

// Target is the kind of server that a request goes to.
type Target int

// The targets.
const (
	Balancer  Target = iota // whichever API server the cluster's address leads to
	APIServer               // port 443 of an instance
	Kubelet                 // port 10250 of an instance
	Issuer                  // the token issuer, whose URL is the Address and whose certificate is a public one
)

// Response is a server's answer, with the certificate that it presented.
type Response struct {
	Status      int
	Body        []byte
	Certificate *x509.Certificate
}

// ErrTokenRefused means that STS could not verify a token.
var ErrTokenRefused = errors.New("STS refused the token")

// STS exchanges a service account's token for a role's session, and discards it.
type STS interface {
	// AssumeRole returns ErrTokenRefused for a token whose signature STS does not accept.
	AssumeRole(ctx context.Context, role, token string) error
}
