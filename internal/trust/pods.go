package trust

import (
	"slices"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

// Uses says which cluster credentials a pod reads at its start.
type Uses struct {
	RootCA, Token, TokenSecret bool
	// LocalIssuer means that its kubelet asks the API server of the same machine for tokens, as kOps has it on masters.
	LocalIssuer bool
}

// Cluster tells the Nodes that run an API server.
type Cluster interface{ RunsAPIServer(node string) bool }

// UsesOf takes the cluster's token Secrets, which hold both the CA and a token.
func UsesOf(cluster Cluster, pod kube.Pod, tokenSecrets map[kube.Ref]bool) Uses {
	secret := slices.ContainsFunc(pod.Secrets, func(name string) bool { return tokenSecrets[kube.Ref{Namespace: pod.Namespace, Name: name}] })
	return Uses{RootCA: pod.ReadsRootCA || secret, Token: pod.HasToken, TokenSecret: secret, LocalIssuer: cluster.RunsAPIServer(pod.Node)}
}

// NotAfter counts a milestone's whole second, and everything while there is no milestone yet.
func NotAfter(t time.Time, milestone *time.Time) bool {
	return milestone == nil || t.Before(milestone.Add(time.Second))
}

// TokenMilestone is when a pod's projected token became the incoming one. The milestone stands only while every master signs
// with that key, which a master does from its boot. So a token from the pod's own master is right however early it came.
func TokenMilestone(milestones checkpoint.Milestones, uses Uses) *time.Time {
	if uses.LocalIssuer && milestones.Tokens != nil {
		return &time.Time{}
	}
	return milestones.Tokens
}

// PodRule says what pods must have got anew by a point of trust.
type PodRule struct {
	RootCA, Tokens bool
	// TokenSecrets is false in a graceful rotation, which restarts such pods along with their Secret.
	TokenSecrets bool
	Milestones   checkpoint.Milestones
}

// PodRuleAt takes what the rotated credentials reach.
func PodRuleAt(state *checkpoint.State, reach phases.Reach, at phases.Trust) PodRule {
	caNeededAt := phases.Staged
	if DirectionOf(state).SparesNodes(caNeededAt) {
		caNeededAt = phases.NodesNarrowed
	}
	return PodRule{
		RootCA:       reach.Any(phases.PodCA) && (at == caNeededAt || state.Emergency()),
		Tokens:       reach.Any(phases.PodTokens) && (at == phases.NodesNarrowed || state.Emergency()),
		TokenSecrets: state.Emergency(), Milestones: state.Milestones,
	}
}

// Stale says why a pod will not do, or "".
func (r PodRule) Stale(pod kube.Pod, uses Uses) string {
	switch {
	case r.RootCA && uses.RootCA && NotAfter(pod.ScheduledAt, r.Milestones.RootCA):
		return "started before the CA reached it"
	case r.Tokens && uses.Token && NotAfter(pod.ScheduledAt, TokenMilestone(r.Milestones, uses)),
		r.Tokens && uses.TokenSecret && r.TokenSecrets && NotAfter(pod.ScheduledAt, r.Milestones.Tokens):
		return "holds a token from the outgoing key"
	}
	return ""
}

// PodHolding says how a pod holds a credential of this reach, or "", and the milestone after which it gets the incoming one.
func PodHolding(state *checkpoint.State, reach phases.Reach, uses Uses) (via string, milestone *time.Time) {
	switch {
	case reach.Any(phases.PodCA) && uses.RootCA:
		return "ca.crt", state.Milestones.RootCA
	case !reach.Any(phases.PodTokens):
		return "", nil
	case uses.Token:
		return "projected token", TokenMilestone(state.Milestones, uses)
	case uses.TokenSecret && state.Emergency():
		return "token Secret", state.Milestones.Tokens
	case uses.TokenSecret:
		return "token Secret", nil // a graceful rotation restarts it along with its Secret, before the milestone
	}
	return "", nil
}
