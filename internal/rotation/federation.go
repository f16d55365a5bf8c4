package rotation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/roll"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const (
	stsTokenLife = 5 * time.Minute
	// kOps gives its OIDC provider and its pod identity webhook the first. The webhook's own default is the second.
	kopsAudience, webhookAudience = "amazonaws.com", "sts.amazonaws.com"

	discoveryServiceHint = "overwrite the DiscoveryEndpoint of each master that is gone with one that has no keys, or have the service's operator remove them"
)

// checkDiscoveryService warns that the service publishes the keys of every master that ever registered.
func (r *Run) checkDiscoveryService() []finding {
	if r.edges.Cluster.Spec.Discovery.Service.URL == "" || !r.state.rotates(phases.ServiceAccount) {
		return nil
	}
	return []finding{warning("discovery-service-keeps-keys", "once the last old master is gone, "+discoveryServiceHint,
		"kOps' discovery service forgets no master, so it will go on publishing the outgoing service-account key; the rotation will stop for this").in(phases.Verify)}
}

// federationEvidence checks, before promotion, that those outside the cluster know the new token key.
func (r *Run) federationEvidence(ctx context.Context, fleet roll.Fleet, trust phases.Trust) ([]finding, error) {
	discovery := r.edges.Cluster.Spec.Discovery
	federated := discovery.Store != "" || discovery.Service.URL != "" || r.options.STSRole != ""
	if trust != phases.Staged || !r.state.rotates(phases.ServiceAccount) || !federated {
		return nil, nil
	}
	s := r.state.swap(phases.ServiceAccount)
	incoming := r.key(phases.ServiceAccount, s.to)
	findings, err := r.publicationEvidence(ctx, incoming)
	if err != nil || len(blocking(findings)) > 0 {
		return findings, err
	}
	if r.options.STSRole == "" {
		return append(findings, stsUnproven("--sts-role names a role to try it on")), nil
	}
	return append(findings, r.stsEvidence(ctx, r.witness(ctx, fleet), r.key(phases.ServiceAccount, s.signer), incoming)...), nil
}

func (r *Run) publicationEvidence(ctx context.Context, key pki.Key) ([]finding, error) {
	jwks, published, err := r.edges.Cluster.PublishedJWKS(ctx)
	if err != nil {
		return nil, err
	}
	listed, _ := probe.KeyIDs(jwks) // a damaged one lists nothing
	if published && r.state.Rollback == nil && !slices.Contains(listed, key.TokenKeyID()) {
		return []finding{blocker("jwks-lacks-key", "apply the cluster's update in full", "the published JWKS lacks key %s", key.ID).in(phases.Promote).mendable()}, nil
	}
	url := r.edges.Cluster.Spec.Discovery.Service.URL
	if url == "" {
		return nil, nil
	}
	switch registered, err := r.prober.IssuerKeys(ctx, url, []pki.Key{key}); {
	case err != nil:
		return []finding{warning("discovery-service-unproven", "", "unproven: that kOps' discovery service publishes the new key: %v", err).in(phases.Promote)}, nil
	case len(registered) == 0:
		return []finding{blocker("jwks-lacks-key", "replace a master, which registers the keys as it boots", "kOps' discovery service lacks key %s", key.ID).in(phases.Promote).transient()}, nil
	}
	return nil, nil
}

func stsUnproven(format string, args ...any) finding {
	return warning("sts-unproven", "", "unproven: that STS accepts the new key: "+format, args...).in(phases.Promote)
}

// stsEvidence blames the incoming key only for a refusal that the present key, in the same token, does not get.
func (r *Run) stsEvidence(ctx context.Context, w witness, present, incoming pki.Key) []finding {
	var live struct {
		Issuer string `json:"iss"`
	}
	if json.Unmarshal(w.claims, &live) != nil {
		return []finding{stsUnproven("no API server issued a token to take the issuer from")}
	}
	account := r.options.STSServiceAccount
	if account.Name == "" {
		account = kube.Ref{Namespace: "default", Name: "default"}
	}
	annotated, err := r.edges.Kube.STSAudience(ctx, account)
	if err != nil {
		return []finding{stsUnproven("cannot read the service account %s: %v", account, err)}
	}
	var firstRefusal error
	for _, audience := range audiencesToTry(annotated, r.edges.Cluster.Spec.Discovery.AdditionalAudiences) {
		claims := webIdentityClaims{Issuer: live.Issuer, Subject: fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name), Audience: []string{audience}}
		err := r.trySTS(ctx, claims, incoming)
		if err == nil {
			r.edges.Progress.Info("STS accepts the new key for " + r.options.STSRole)
			return nil
		}
		// STS verifies a token before it looks at the role, so any other answer to the control still tells the keys apart.
		if errors.Is(err, probe.ErrTokenRefused) {
			control := r.trySTS(ctx, claims, present)
			if !errors.Is(control, probe.ErrTokenRefused) {
				return []finding{blocker("sts-refuses-key", "wait for STS's copy of the JWKS to expire", "STS does not accept key %s yet: %v", incoming.ID, err).in(phases.Promote).transient()}
			}
			err = fmt.Errorf("it refuses the present key too: %w", control)
		}
		if firstRefusal == nil {
			firstRefusal = fmt.Errorf("for %s with the audience %s, %w", account, audience, err)
		}
	}
	return []finding{stsUnproven("%v; check the role's trust policy, its OIDC provider and --sts-service-account", firstRefusal)}
}

// audiencesToTry is the one that the account asks for, or else all that its pods may be using.
func audiencesToTry(annotated string, additional []string) []string {
	if annotated != "" {
		return []string{annotated}
	}
	others := slices.DeleteFunc(union(additional, []string{webhookAudience}), func(audience string) bool { return audience == kopsAudience })
	return append([]string{kopsAudience}, others...)
}

// webIdentityClaims are those of a pod's token that STS looks at.
type webIdentityClaims struct {
	Issuer   string   `json:"iss"`
	Subject  string   `json:"sub"`
	Audience []string `json:"aud"`
	IssuedAt int64    `json:"iat"`
	Expires  int64    `json:"exp"`
}

// trySTS signs a token as an API server with this key would, and offers it to STS.
func (r *Run) trySTS(ctx context.Context, claims webIdentityClaims, key pki.Key) error {
	claims.IssuedAt, claims.Expires = time.Now().Unix(), time.Now().Add(stsTokenLife).Unix()
	encoded, err := json.Marshal(claims)
	if err != nil {
		return err
	}
	token, err := key.SignToken(encoded)
	if err != nil {
		return err
	}
	return r.edges.STS.AssumeRole(ctx, r.options.STSRole, token)
}
