package credential

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/words"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

const (
	stsTokenLife = 5 * time.Minute
	// kOps gives its OIDC provider and its pod identity webhook the first. The webhook's own default is the second.
	kopsAudience, webhookAudience = "amazonaws.com", "sts.amazonaws.com"
)

// federationEvidence checks, before promotion, that those outside the cluster know the incoming token key.
func (a serviceAccount) federationEvidence(ctx context.Context, liveClaims []byte) ([]finding.Finding, error) {
	discovery := a.cluster().Spec.Discovery
	if discovery.Store == "" && discovery.Service.URL == "" && a.Course.STSRole == "" {
		return nil, nil
	}
	findings, err := a.publicationEvidence(ctx, a.incoming())
	if err != nil || len(finding.Blocking(findings)) > 0 {
		return findings, err
	}
	if a.Course.STSRole == "" {
		return append(findings, stsUnproven("--sts-role names a role to try it on")), nil
	}
	return append(findings, a.stsEvidence(ctx, liveClaims, a.key(a.swap().FirstSigner), a.incoming())...), nil
}

func (a serviceAccount) publicationEvidence(ctx context.Context, key pki.Key) ([]finding.Finding, error) {
	jwks, published, err := a.cluster().PublishedJWKS(ctx)
	if err != nil {
		return nil, err
	}
	listed, _ := probe.KeyIDs(jwks) // a damaged one lists nothing
	if published && !a.direction().Back && !slices.Contains(listed, key.TokenKeyID()) {
		return []finding.Finding{finding.Blocker("jwks-lacks-key", "apply the cluster's update in full", "the published JWKS lacks key %s", key.ID).In(phases.Promote).Mendable()}, nil
	}
	url := a.cluster().Spec.Discovery.Service.URL
	if url == "" {
		return nil, nil
	}
	switch registered, err := a.Prober.IssuerKeys(ctx, url, []pki.Key{key}); {
	case err != nil:
		return []finding.Finding{finding.Warning("discovery-service-unproven", "", "unproven: that kOps' discovery service publishes the new key: %v", err).In(phases.Promote)}, nil
	case len(registered) == 0:
		return []finding.Finding{finding.Blocker("jwks-lacks-key", "replace a master, which registers the keys as it boots", "kOps' discovery service lacks key %s", key.ID).In(phases.Promote).Transient()}, nil
	}
	return nil, nil
}

func stsUnproven(format string, args ...any) finding.Finding {
	return finding.Warning("sts-unproven", "", "unproven: that STS accepts the new key: "+format, args...).In(phases.Promote)
}

// stsEvidence blames the incoming key only for a refusal that the present key, in the same token, does not get.
func (a serviceAccount) stsEvidence(ctx context.Context, liveClaims []byte, present, incoming pki.Key) []finding.Finding {
	var live struct {
		Issuer string `json:"iss"`
	}
	if json.Unmarshal(liveClaims, &live) != nil {
		return []finding.Finding{stsUnproven("no API server issued a token to take the issuer from")}
	}
	account := a.Course.STSServiceAccount
	if account.Name == "" {
		account = kube.Ref{Namespace: "default", Name: "default"}
	}
	annotated, err := a.Kube.STSAudience(ctx, account)
	if err != nil {
		return []finding.Finding{stsUnproven("cannot read the service account %s: %v", account, err)}
	}
	var firstRefusal error
	for _, audience := range audiencesToTry(annotated, a.cluster().Spec.Discovery.AdditionalAudiences) {
		claims := webIdentityClaims{Issuer: live.Issuer, Subject: fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name), Audience: []string{audience}}
		err := a.trySTS(ctx, claims, incoming)
		if err == nil {
			a.Progress.Info("STS accepts the new key for " + a.Course.STSRole)
			return nil
		}
		// STS verifies a token before it looks at the role, so any other answer to the control still tells the keys apart.
		if errors.Is(err, probe.ErrTokenRefused) {
			control := a.trySTS(ctx, claims, present)
			if !errors.Is(control, probe.ErrTokenRefused) {
				return []finding.Finding{finding.Blocker("sts-refuses-key", "wait for STS's copy of the JWKS to expire", "STS does not accept key %s yet: %v", incoming.ID, err).In(phases.Promote).Transient()}
			}
			err = fmt.Errorf("it refuses the present key too: %w", control)
		}
		if firstRefusal == nil {
			firstRefusal = fmt.Errorf("for %s with the audience %s, %w", account, audience, err)
		}
	}
	return []finding.Finding{stsUnproven("%v; check the role's trust policy, its OIDC provider and --sts-service-account", firstRefusal)}
}

// audiencesToTry is the one that the account asks for, or else all that its pods may be using.
func audiencesToTry(annotated string, additional []string) []string {
	if annotated != "" {
		return []string{annotated}
	}
	others := slices.DeleteFunc(words.Union(additional, []string{webhookAudience}), func(audience string) bool { return audience == kopsAudience })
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
func (a serviceAccount) trySTS(ctx context.Context, claims webIdentityClaims, key pki.Key) error {
	claims.IssuedAt, claims.Expires = time.Now().Unix(), time.Now().Add(stsTokenLife).Unix()
	encoded, err := json.Marshal(claims)
	if err != nil {
		return err
	}
	token, err := key.SignToken(encoded)
	if err != nil {
		return err
	}
	return a.STS.AssumeRole(ctx, a.Course.STSRole, token)
}
