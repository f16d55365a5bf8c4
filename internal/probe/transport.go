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
	// List visits the objects under a prefix in etcd.
	List(ctx context.Context, request Request, prefix string, visit func(Stored)) error
}

// Request is one HTTPS request, or for Etcd one handshake.
type Request struct {
	Target      Target
	Address     string // of the instance; unused for Balancer
	Port        int    // for Kubelet and Etcd
	GRPC        bool   // for Etcd: the port speaks nothing else
	ForwardTo   string // an instance's ID, to go by port-forward instead of to Address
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
	Kubelet                 // a kubelet's port
	Issuer                  // the token issuer, whose URL is the Address and whose certificate is a public one
	Etcd                    // a port of etcd or etcd-manager, whose verdict on the certificate reads as 200 or 401
)

// Response is a server's answer, with the certificate that it presented.
type Response struct {
	Status      int
	Body        []byte
	Certificate *x509.Certificate
	Issuers     []*x509.Certificate // the rest of the chain that was sent
}

// ErrTokenRefused means that STS could not verify a token.
var ErrTokenRefused = errors.New("STS refused the token")

// STS exchanges a service account's token for a role's session, and discards it.
type STS interface {
	// AssumeRole returns ErrTokenRefused for a token whose signature STS does not accept.
	AssumeRole(ctx context.Context, role, token string) error
}
