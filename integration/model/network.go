package model

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/probe"
)

var (
	errRefused     = errors.New("connection refused")
	errUnreachable = errors.New("no route to host")
	errUnknownCA   = errors.New("tls: certificate signed by unknown authority")
)

// network is a process's probe.Transport and probe.STS.
type network struct{ *process }

func (n network) Do(ctx context.Context, request probe.Request) (response probe.Response, err error) {
	err = n.do(ctx, call{probes, request.Path, request.Address, reads}, func(w *world) error {
		m, err := w.dial(request)
		if err != nil {
			return err
		}
		if request.Target == probe.Etcd {
			response, err = w.shakeHands(m, request)
			return err
		}
		var client credentials
		client[kubernetesCA].trusts = rootsOf(request.Roots)
		signer := m.credentials[kubernetesCA].signs
		sent := w.sends(m, signer)
		if request.Target == probe.Kubelet {
			sent = bridge{}
		}
		if !client.accepts(kubernetesCA, signer) && !client.accepts(kubernetesCA, sent.from) {
			return errUnknownCA
		}
		response = w.serve(m, request)
		leaf := *keyOf(kubernetesCA, signer).leaf(m.id)
		leaf.NotBefore, response.Certificate = m.bootedAt.Add(w.shape.awsClock).AddDate(0, 0, -2), &leaf
		if sent != (bridge{}) {
			response.Issuers = []*x509.Certificate{sent.certificate()}
		}
		return nil
	})
	return unless(err, response)
}

func (w *world) dial(request probe.Request) (*machine, error) {
	if request.Target == probe.Issuer {
		return nil, errUnreachable
	}
	if request.Target == probe.Balancer {
		var targets []*machine
		for _, m := range append(w.upWithRole(kops.ControlPlane), w.upWithRole(kops.APIServer)...) {
			if m.deregisteredAt.IsZero() && !m.unreachable {
				targets = append(targets, m)
			}
		}
		if len(targets) == 0 {
			return nil, errRefused
		}
		w.nextServer++
		return targets[w.nextServer%len(targets)], nil
	}
	m := w.machineNamed(request.Address)
	switch {
	case w.shape.balancerOnly || m == nil || !m.alive() || m.unreachable:
		return nil, errUnreachable
	case !m.up() || request.Target == probe.APIServer && !m.role.IsMaster():
		return nil, errRefused
	}
	return m, nil
}

func (w *world) serve(m *machine, request probe.Request) probe.Response {
	ready := slices.Contains(w.masters, m.id)
	switch {
	case !w.authenticates(m, request):
		return probe.Response{Status: http.StatusUnauthorized}
	case request.Target == probe.Kubelet || request.Path == "/api":
		return probe.Response{Status: http.StatusOK}
	case request.Path == "/openid/v1/jwks":
		return probe.Response{Status: http.StatusOK, Body: jwksOf(m.credentials[serviceAccount].trusts)}
	case !ready:
		return probe.Response{Status: http.StatusInternalServerError, Body: []byte("[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed\n")}
	case request.Body != nil: // a TokenRequest
		token := keyOf(serviceAccount, m.credentials[serviceAccount].signs).token("kube-system:default")
		return probe.Response{Status: http.StatusCreated, Body: fmt.Appendf(nil, `{"status":{"token":%q}}`, token)}
	}
	return probe.Response{Status: http.StatusOK, Body: []byte("[+]ping ok\n[+]etcd ok\nreadyz check passed\n")}
}

// authenticates goes by the key that a credential names. The lab checks real signatures.
func (w *world) authenticates(m *machine, request probe.Request) bool {
	if request.Certificate != nil {
		ca, leaf := kubernetesCA, request.Certificate.Leaf
		if request.RemoteUser != "" {
			ca = aggregatorCA
		}
		verifier := m.credentials
		verifier[kubernetesCA].trusts |= m.patched
		return verifier.accepts(ca, pool().bySubject[ca][string(leaf.RawIssuer)]) && time.Now().Before(leaf.NotAfter)
	}
	isStatic := w.shape.tokenFile && slices.Contains(m.staticTokens, request.Bearer)
	return isStatic || m.credentials.accepts(serviceAccount, tokenSigner(request.Bearer))
}

func (n network) AssumeRole(ctx context.Context, role, token string) error {
	return n.do(ctx, call{sts, "AssumeRole", role, reads}, func(w *world) error {
		if signer := tokenSigner(token); signer == 0 || !w.stsCache.has(signer) {
			return probe.ErrTokenRefused
		}
		return nil
	})
}
