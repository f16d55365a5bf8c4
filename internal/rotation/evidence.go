package rotation

import (
	"context"
	"errors"
	"slices"

	"rotator/internal/probe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// probed are the keysets that API servers verify.
var probed = []string{phases.KubernetesCA, phases.AggregatorCA, phases.ServiceAccount}

// witness puts questions to the API servers that run now.
type witness struct {
	*Run
	masters []cloud.Instance
	tokens  []probe.Server // one from each, if service-account is rotated
	claims  []byte         // of a live token, to be signed with other keys
}

func (r *Run) witness(ctx context.Context, fleet roll.Fleet) witness {
	w := witness{Run: r, masters: runningMasters(fleet)}
	if r.state.rotates(phases.ServiceAccount) {
		w.tokens = r.prober.Tokens(ctx, w.masters)
		for _, server := range w.tokens {
			if _, claims, known := r.keysets[phases.ServiceAccount].TokenSigner(string(server.Body)); known {
				w.claims = claims
			}
		}
	}
	return w
}

// credential makes a fresh credential with a key, which only distrust of that key can fail.
func (w witness) credential(keyset string, key pki.Key) (probe.Request, error) {
	switch keyset {
	case phases.KubernetesCA:
		return probe.AsAdmin(key)
	case phases.AggregatorCA:
		name := "aggregator" // kOps' default
		if allowed := w.edges.Cluster.Spec.KubeAPIServer.RequestheaderAllowedNames; len(allowed) > 0 {
			name = allowed[0]
		}
		return probe.AsFrontProxy(key, name)
	}
	if w.claims == nil {
		return probe.Request{}, errors.New("no API server issued a token to copy")
	}
	token, err := key.SignToken(w.claims)
	return probe.Request{Bearer: token}, err
}

func (w witness) try(ctx context.Context, keyset string, key pki.Key) []probe.Server {
	request, err := w.credential(keyset, key)
	if err != nil {
		return probe.NoneAsked(err)
	}
	return w.present(ctx, request)
}

// present never returns an empty list, which would pass for every server having answered well.
func (w witness) present(ctx context.Context, credential probe.Request) []probe.Server {
	if len(w.masters) == 0 {
		return probe.NoneAsked(errors.New("AWS lists no running master"))
	}
	return w.prober.Try(ctx, w.masters, credential)
}

// serverEvidence asks each API server what it accepts, presents and signs with.
func (r *Run) serverEvidence(ctx context.Context, fleet roll.Fleet, trust phases.Trust) ([]finding, error) {
	w := r.witness(ctx, fleet)
	var wrong, unproven []report.Subject
	note := func(server probe.Server, err error, good bool, flaw string) {
		switch {
		case err != nil:
			unproven = append(unproven, report.Subject{Name: apiServer + server.Name, Reason: err.Error()})
		case !good:
			wrong = append(wrong, report.Subject{Name: apiServer + server.Name, Reason: flaw})
		}
	}
	for _, name := range probed {
		if !r.state.rotates(name) {
			continue
		}
		keyset, to := r.keysets[name], r.state.swap(name).to
		for _, server := range w.try(ctx, name, r.key(name, to)) {
			accepted, err := server.Accepted()
			note(server, err, accepted, "refuses the incoming "+name)
			if err == nil && name == phases.KubernetesCA && trust != phases.Staged {
				issuer, _ := keyset.Issuer(server.Certificate)
				note(server, nil, issuer.ID == to, "presents a certificate from the outgoing CA")
			}
		}
		if name == phases.ServiceAccount && trust != phases.Staged {
			for _, server := range w.tokens {
				signer, _, _ := keyset.TokenSigner(string(server.Body))
				note(server, server.Err, signer.ID == to, "signs tokens with the outgoing key")
			}
		}
	}
	findings := slices.Concat(
		blocker("server-contradicts", "terminate those masters, one at a time", "live evidence contradicts what the masters booted with").transient().about(wrong),
		r.unprovenServers(unproven),
		r.rewriteOwed(trust),
	)
	return findings, context.Cause(ctx)
}

// unprovenServers names each server once, with the first question that it did not answer.
func (r *Run) unprovenServers(unanswered []report.Subject) []finding {
	var subjects []report.Subject
	for _, subject := range unanswered {
		if !slices.ContainsFunc(subjects, func(seen report.Subject) bool { return seen.Name == subject.Name }) {
			subjects = append(subjects, subject)
		}
	}
	hint := "make them reachable, directly or through the API's load balancer"
	if r.journal != nil { // `verify` has no override
		hint += ", or pass --allow-unproven-servers"
	}
	return blocker("server-unproven", hint, "%s could not be probed", words.Count(len(subjects), "API server")).
		unless(r.options.Overrides.AllowUnprovenServers).transient().about(subjects)
}
