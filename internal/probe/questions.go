package probe

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"rotator/internal/chain"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

const (
	lifetime    = 10 * time.Minute
	tokenPath   = "/api/v1/namespaces/kube-system/serviceaccounts/default/token"
	kubeletPort = 10250
)

// AsAdmin is a request with a fresh admin certificate from this CA, which can
// be refused for no other reason than distrust of that CA.
func AsAdmin(ca pki.Key) (Request, error) {
	certificate, err := ca.IssueClient(pkix.Name{CommonName: "rotator-probe", Organization: []string{"system:masters"}}, lifetime)
	return Request{Certificate: &certificate}, err
}

// AsFrontProxy is a request as the aggregation layer makes them, under an allowed name.
func AsFrontProxy(ca pki.Key, allowedName string) (Request, error) {
	certificate, err := ca.IssueClient(pkix.Name{CommonName: allowedName}, lifetime)
	return Request{Certificate: &certificate, RemoteUser: "rotator-probe"}, err
}

// Accepted reports whether the server knew who asked. A 403 means that it did.
func (s Server) Accepted() (bool, error) {
	switch {
	case s.Err != nil:
		return false, s.Err
	case s.Status == http.StatusOK || s.Status == http.StatusForbidden:
		return true, nil
	case s.Status == http.StatusUnauthorized:
		return false, nil
	}
	return false, fmt.Errorf("it answered %d", s.Status)
}

// LeadsTo reports whether a CA signed anything in the server's chain, so that a client which trusts only that CA may believe it.
func (s Server) LeadsTo(ca pki.Key) bool {
	return ca.Certificate != nil && slices.ContainsFunc(append([]*x509.Certificate{s.Certificate}, s.Issuers...), func(sent *x509.Certificate) bool {
		return chain.SignedBy(sent, ca.Certificate)
	})
}

// Try presents a credential to every API server.
func (p *Prober) Try(ctx context.Context, masters []cloud.Instance, credential Request) []Server {
	credential.Path = "/api"
	return p.ask(ctx, masters, credential)
}

// TryKubelets presents a credential to every kubelet.
func (p *Prober) TryKubelets(ctx context.Context, instances []cloud.Instance, credential Request) []Server {
	credential.Target, credential.Port, credential.Path, credential.Roots = Kubelet, kubeletPort, "/healthz", p.Roots
	var calls []call
	for _, instance := range instances {
		calls = append(calls, call{instance, credential})
	}
	return p.reach(ctx, calls)
}

var failedCheck = regexp.MustCompile(`(?m)^\[-\](\S+)`)

// Unready says, by name, which API servers are not ready. An API server asks
// only the etcd members on its own machine, so this covers them too.
// One whose chain does not lead to each of the anchors counts as not ready.
func (p *Prober) Unready(ctx context.Context, masters []cloud.Instance, anchors ...pki.Key) map[string]string {
	problems := map[string]string{}
	for _, server := range p.askAsAdmin(ctx, masters, Request{Path: "/readyz?verbose"}) {
		switch failed := failedCheck.FindAllSubmatch(server.Body, -1); {
		case server.Err != nil:
			problems[server.Name] = fmt.Sprintf("its API server does not answer: %v", server.Err)
		case len(failed) > 0:
			problems[server.Name] = "its API server fails " + words.Some(words.Map(failed, func(match [][]byte) string { return string(match[1]) }))
		case server.Status != http.StatusOK:
			problems[server.Name] = fmt.Sprintf("its API server answers %d", server.Status)
		case slices.ContainsFunc(anchors, func(ca pki.Key) bool { return !server.LeadsTo(ca) }):
			problems[server.Name] = "its API server sends no bridge, so that old nodes and pods refuse it"
		}
	}
	return problems
}

// Tokens has each API server sign a short-lived token, which it returns as the Body.
func (p *Prober) Tokens(ctx context.Context, masters []cloud.Instance) []Server {
	body := fmt.Appendf(nil, `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{"expirationSeconds":%d}}`, int(lifetime.Seconds()))
	servers := p.askAsAdmin(ctx, masters, Request{Path: tokenPath, Body: body})
	for i, server := range servers {
		var reply struct{ Status struct{ Token string } }
		if server.Err == nil && (json.Unmarshal(server.Body, &reply) != nil || reply.Status.Token == "") {
			servers[i].Err = fmt.Errorf("it answered %d to a request for a token", server.Status)
		}
		servers[i].Body = []byte(reply.Status.Token)
	}
	return servers
}

// JWKS returns the keys that each API server publishes, as the Body.
func (p *Prober) JWKS(ctx context.Context, masters []cloud.Instance) []Server {
	return p.askAsAdmin(ctx, masters, Request{Path: "/openid/v1/jwks"})
}

func (p *Prober) askAsAdmin(ctx context.Context, masters []cloud.Instance, request Request) []Server {
	// Health is asked about every second, so the certificate serves for half its life.
	if p.admin == nil || !p.adminCA.Equal(p.Admin.Certificate) || time.Until(p.admin.Leaf.NotAfter) < lifetime/2 {
		admin, err := AsAdmin(p.Admin)
		if err != nil {
			return NoneAsked(err)
		}
		p.admin, p.adminCA = admin.Certificate, p.Admin.Certificate
	}
	request.Certificate = p.admin
	return p.ask(ctx, masters, request)
}

// KeyIDs lists the `kid`s of a JWKS.
func KeyIDs(jwks []byte) ([]string, error) {
	type key struct{ KID string }
	var set struct{ Keys []key }
	if json.Unmarshal(jwks, &set) != nil || len(set.Keys) == 0 {
		return nil, errors.New("it is not a JWKS")
	}
	return words.Map(set.Keys, func(k key) string { return k.KID }), nil
}
