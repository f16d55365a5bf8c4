package credential

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// serviceAccount signs pods' tokens and token Secrets. Those outside the cluster verify them by its published JWKS.
type serviceAccount struct{ keyset }

var serviceAccountKind = keysetKind(phases.ServiceAccount, func(k keyset) credential { return serviceAccount{k} })

func (s *Scope) serviceAccount() serviceAccount {
	return serviceAccount{keyset{Scope: s, name: phases.ServiceAccount}}
}

// TokenSigners is the keyset that signs service accounts' tokens, as it was last read.
func (s *Scope) TokenSigners() pki.Keyset { return s.serviceAccount().keys() }

// IsOutgoingToken reports whether an outgoing key signed a token.
func (s *Scope) IsOutgoingToken(token string) bool {
	signer, _, known := s.serviceAccount().keys().TokenSigner(token)
	return known && slices.Contains(s.serviceAccount().swap().Outgoing, signer.ID)
}

// StaleTokenSecrets lists the token Secrets that an outgoing key signed.
func (s *Scope) StaleTokenSecrets(ctx context.Context) ([]kube.TokenSecret, error) {
	secrets, err := s.Kube.TokenSecrets(ctx)
	return slices.DeleteFunc(secrets, func(secret kube.TokenSecret) bool { return !s.IsOutgoingToken(secret.Token) }), err
}

// check warns that kOps' discovery service publishes the keys of every master that ever registered.
func (a serviceAccount) check(context.Context) []finding.Finding {
	if a.cluster().Spec.Discovery.Service.URL == "" {
		return nil
	}
	return finding.Warning("discovery-service-keeps-keys", "once the last old master is gone, "+check.DiscoveryServiceHint,
		"kOps' discovery service forgets no master, so it will go on publishing the outgoing service-account key; the rotation will stop for this").In(phases.Verify).Alone()
}

func (a serviceAccount) unpublished(ctx context.Context, at phases.Trust) (string, error) {
	jwks, published, err := a.cluster().PublishedJWKS(ctx)
	if err != nil || !published {
		return "", err
	}
	listed, _ := probe.KeyIDs(jwks) // a damaged one lists nothing, and the update mends it
	swap := a.swap()
	_, trusted := swap.At(at)
	for _, key := range a.keys().Select(swap.Both()) {
		switch has := slices.Contains(listed, key.TokenKeyID()); {
		case !has && key.ID == swap.Incoming && key.Certificate.Subject.CommonName == a.name:
			return "the published JWKS lacks key " + key.ID, nil
		case has && !slices.Contains(trusted, key.ID):
			return "the published JWKS still holds key " + key.ID, nil
		}
	}
	return "", nil
}

// liveTokens is a token from each API server, and the claims of one of them.
type liveTokens struct {
	servers []probe.Server
	claims  []byte
}

func (a serviceAccount) liveTokens(ctx context.Context, w *Witness) liveTokens {
	live := liveTokens{servers: a.Prober.Tokens(ctx, w.masters)}
	for _, server := range live.servers {
		if _, claims, known := a.keys().TokenSigner(string(server.Body)); known {
			live.claims = claims
		}
	}
	return live
}

// request signs the live claims with another key.
func (l liveTokens) request(key pki.Key) (probe.Request, error) {
	if l.claims == nil {
		return probe.Request{}, errors.New("no API server issued a token to copy")
	}
	token, err := key.SignToken(l.claims)
	return probe.Request{Bearer: token}, err
}

func (a serviceAccount) evidence(ctx context.Context, w *Witness, at phases.Trust) ([]finding.Finding, error) {
	live := a.liveTokens(ctx, w)
	w.requireAccepted(ctx, a.keyset, live.request)
	if at == phases.Staged {
		return a.federationEvidence(ctx, live.claims)
	}
	for _, server := range live.servers {
		signer, _, _ := a.keys().TokenSigner(string(server.Body))
		w.note(server, server.Err, signer.ID == a.swap().Incoming, "signs tokens with the outgoing key")
	}
	if at != phases.NodesNarrowed {
		return nil, nil
	}
	secrets, err := a.StaleTokenSecrets(ctx)
	var places []report.Subject
	for _, secret := range secrets {
		places = append(places, report.Subject{Name: "the Secret " + secret.String(), Reason: "holds an old token"})
	}
	return check.Outdated(places), err
}

func (a serviceAccount) prove(ctx context.Context, w *Witness) ([]report.Check, error) {
	return w.proveKeys(ctx, a, a.keyset, a.liveTokens(ctx, w).request, func(row report.Check, outgoing pki.Key) []report.Check {
		return a.proveJWKS(ctx, w, row, outgoing, a.incoming())
	})
}

func (a serviceAccount) proveJWKS(ctx context.Context, w *Witness, row report.Check, outgoing, incoming pki.Key) (checks []report.Check) {
	add := func(verifier string, jwks []byte, err error) {
		listed, malformed := probe.KeyIDs(jwks)
		incomingID := ""
		if incoming.Certificate != nil {
			incomingID = incoming.TokenKeyID()
		}
		checks = append(checks, listing(row, verifier, listed, cmp.Or(err, malformed), outgoing.TokenKeyID(), incomingID))
	}
	if url := a.cluster().Spec.Discovery.Service.URL; url != "" {
		listed, err := a.Prober.IssuerKeys(ctx, url, a.keys().Keys)
		checks = append(checks, listing(row, check.DiscoveryService, listed, err, outgoing.ID, incoming.ID))
	}
	if jwks, published, err := a.cluster().PublishedJWKS(ctx); published {
		add("published JWKS", jwks, err)
		return checks
	}
	for _, server := range a.Prober.JWKS(ctx, w.masters) {
		add("JWKS of "+server.Name, server.Body, server.Err)
	}
	return checks
}
