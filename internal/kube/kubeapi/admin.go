package kubeapi

import (
	"crypto/x509/pkix"
	"net/http"
	"slices"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"rotator/internal/kube"
	"rotator/pkg/pki"
)

const (
	adminLifetime = time.Hour
	// A connection to a terminated master is silent rather than closed.
	pingAfter   = 5 * time.Second
	pingTimeout = 10 * time.Second
)

// adminTransport signs rotator's own admin certificate, in memory, and starts
// new connections whenever that or the trusted CAs change.
type adminTransport struct {
	endpoint kube.Endpoint

	mu       sync.Mutex
	identity kube.Identity
	current  *http.Transport
	renewAt  time.Time
}

func (t *adminTransport) use(identity kube.Identity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sameRoots := slices.EqualFunc(identity.Roots, t.identity.Roots, func(a, b pki.Key) bool { return a.ID == b.ID })
	if identity.Signer.ID != t.identity.Signer.ID || !sameRoots {
		t.identity, t.renewAt = identity, time.Time{}
	}
}

func (t *adminTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.transport()
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	// Taking a master out of its load balancer cuts rotator's own connection to it.
	// client-go would read again too, but only after a second, and the other masters are there at once.
	if request.Method == http.MethodGet && utilnet.IsProbableEOF(err) {
		return transport.RoundTrip(request)
	}
	return response, err
}

func (t *adminTransport) transport() (*http.Transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.renewAt) {
		return t.current, nil
	}
	certificate, err := t.identity.Signer.IssueClient(pkix.Name{CommonName: "rotator", Organization: []string{"system:masters"}}, adminLifetime)
	if err != nil {
		return nil, err
	}
	next, err := t.endpoint.Transport(t.identity.Roots, &certificate)
	if err != nil {
		return nil, err
	}
	next.ForceAttemptHTTP2, next.IdleConnTimeout = true, time.Minute
	next.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
	t.current, t.renewAt = next, time.Now().Add(adminLifetime/2).Round(0)
	return next, nil
}
