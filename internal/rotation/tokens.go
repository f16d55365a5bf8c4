package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// staleTokenSecrets lists the token Secrets that an outgoing key signed.
func (r *Run) staleTokenSecrets(ctx context.Context) ([]kube.TokenSecret, error) {
	secrets, err := r.edges.Kube.TokenSecrets(ctx)
	return slices.DeleteFunc(secrets, func(secret kube.TokenSecret) bool { return !r.outgoingToken(secret.Token) }), err
}

func (r *Run) outgoingToken(token string) bool {
	signer, _, known := r.keysets[phases.ServiceAccount].TokenSigner(token)
	return known && slices.Contains(r.state.swap(phases.ServiceAccount).drop, signer.ID)
}

func (r *Run) consumersBySecret() map[kube.Ref][]kube.Pod {
	consumers := map[kube.Ref][]kube.Pod{}
	for _, pod := range r.running() {
		for _, name := range pod.Secrets {
			ref := kube.Ref{Namespace: pod.Namespace, Name: name}
			consumers[ref] = append(consumers[ref], pod)
		}
	}
	return consumers
}

// mountedSecrets includes those of pods that wait for a node, or whose node is gone: their like will soon run.
func (r *Run) mountedSecrets() map[kube.Ref]bool {
	mounted := map[kube.Ref]bool{}
	for _, pod := range r.edges.Kube.Pods() {
		for _, name := range pod.Secrets {
			if !pod.Finished {
				mounted[kube.Ref{Namespace: pod.Namespace, Name: name}] = true
			}
		}
	}
	return mounted
}

// tokenFindings names who would be left with a revoked token.
func (r *Run) tokenFindings(stale []kube.TokenSecret) []finding {
	consumers, mounted := r.consumersBySecret(), r.mountedSecrets()
	var external, stuck []report.Subject
	for _, secret := range stale {
		if secret.LastUsed != "" && !mounted[secret.Ref] {
			external = append(external, report.Subject{Name: secret.String(), Reason: "last used on " + secret.LastUsed + ", and no pod mounts it"})
		}
		for _, pod := range consumers[secret.Ref] {
			if why := unmanaged(pod); why != "" {
				stuck = append(stuck, podSubject(pod, why))
			}
		}
	}
	emergency, overrides := r.state.Strategy == phases.Emergency, r.options.Overrides
	return slices.Concat(
		blocker("external-tokens", "get ready to hand out the new tokens (--hook can) and pass --revoke-external-tokens", "reissuing revokes %s that seem to be used from outside", words.Count(len(external), "token Secret")).
			unless(emergency || overrides.RevokeExternalTokens).in(r.phaseOf(phases.ReissueTokens)).about(external),
		blocker("unmanaged-pods", "let them end, or pass --force-pods", "%s would be left with a revoked token", words.Count(len(stuck), "pod")).
			unless(emergency || overrides.ForcePods).in(r.phaseOf(phases.ReissueTokens)).about(stuck),
	)
}

// reissueTokens has no overlap to offer: Kubernetes revokes a Secret's token as it reissues it.
func (r *Run) reissueTokens(ctx context.Context) error {
	if namespace, name, interrupted := strings.Cut(r.state.Reissuing, "/"); interrupted {
		if err := r.reissueInUse(ctx, kube.Ref{Namespace: namespace, Name: name}); err != nil {
			return err
		}
	}
	stale, err := r.staleTokenSecrets(ctx)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		if err := r.reissueAll(ctx, stale); err != nil {
			return err
		}
	}
	if len(r.state.UnannouncedTokens) > 0 {
		event := Event{TokensReissued, r.state.ID, r.state.next(), r.state.Rollback != nil, r.state.UnannouncedTokens}
		if err := r.callHook(ctx, event, func(state *checkpoint) { state.UnannouncedTokens = nil }); err != nil {
			return err
		}
	}
	return r.mark(ctx, tokensMark)
}

func (r *Run) reissueAll(ctx context.Context, stale []kube.TokenSecret) error {
	err := r.awaitJobs(ctx, func(context.Context) (pods []kube.Pod, _ error) {
		consumers := r.consumersBySecret()
		for _, secret := range stale {
			pods = append(pods, consumers[secret.Ref]...)
		}
		return pods, nil
	})
	if err != nil {
		return err
	}
	findings := r.tokenFindings(stale)
	if err := refusal("reissue token Secrets", findings); err != nil {
		return err
	}
	r.warn(findings)
	if err := r.awaitLeader(ctx); err != nil {
		return err
	}
	names := words.Map(stale, func(secret kube.TokenSecret) string { return secret.String() })
	err = r.journal.save(ctx, func(state *checkpoint) {
		state.Audit.Tokens = union(state.Audit.Tokens, names)
		if r.edges.Hook != nil {
			state.UnannouncedTokens = union(state.UnannouncedTokens, names)
		}
	})
	if err != nil {
		return err
	}
	// Those in use go first: the rest may be waited for from outside, by way of the hook.
	mounted, emergency := r.mountedSecrets(), r.state.Strategy == phases.Emergency
	var unused []kube.Ref
	for _, secret := range stale {
		if !mounted[secret.Ref] || emergency {
			unused = append(unused, secret.Ref)
		} else if err := r.reissueInUse(ctx, secret.Ref); err != nil {
			return err
		}
	}
	if err := wait.Each(ctx, unused, func(secret kube.Ref) error { return r.reissue(ctx, secret) }); err != nil {
		return err
	}
	// A pod that came meanwhile may have read the old token.
	mounted = r.mountedSecrets()
	for _, secret := range unused {
		if mounted[secret] && !emergency {
			if err := r.reissueInUse(ctx, secret); err != nil {
				return err
			}
		}
	}
	r.edges.Progress.Info("reissued " + words.Some(names))
	return nil
}

// awaitLeader makes sure of the key with which a Secret would be refilled, before any is revoked.
func (r *Run) awaitLeader(ctx context.Context) error {
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		token, err := r.edges.Kube.SampleToken(ctx)
		if err != nil || !r.outgoingToken(token) {
			return wait.State{}, err
		}
		return wait.State{
			For:  "a kube-controller-manager leader that no longer signs with the old key",
			Hint: "stop the one that `kubectl -n kube-system get lease kube-controller-manager` names",
		}, nil
	})
}

// reissueInUse keeps the gap short: one Secret, then at once its consumers.
func (r *Run) reissueInUse(ctx context.Context, secret kube.Ref) error {
	if r.state.Reissuing != secret.String() {
		if err := r.awaitEvictable(ctx, secret); err != nil {
			return err
		}
		r.options.Timeout.Hold(tokenIsRevoked)
		if err := r.journal.save(ctx, func(state *checkpoint) { state.Reissuing = secret.String() }); err != nil {
			return err
		}
	}
	if err := r.reissue(ctx, secret); err != nil {
		return err
	}
	consumers := slices.DeleteFunc(r.consumersBySecret()[secret], func(pod kube.Pod) bool {
		return unmanaged(pod) != "" && !r.options.Overrides.ForcePods
	})
	if err := r.restart(ctx, consumers); err != nil {
		return err
	}
	if err := r.journal.save(ctx, func(state *checkpoint) { state.Reissuing = "" }); err != nil {
		return err
	}
	r.holdTimeoutIfUnsafe()
	return nil
}

// awaitEvictable keeps a token alive while a budget would keep its consumers from being restarted.
func (r *Run) awaitEvictable(ctx context.Context, secret kube.Ref) error {
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		for _, pod := range r.consumersBySecret()[secret] {
			r.noteServing(pod.Workload)
			judge := r.judge()
			err := judge.MayEvict(pod)
			if err == nil && judge.IsLastReady(pod) {
				_, err = judge.MayTakeDown(false)
			}
			if err == nil {
				err = r.edges.Kube.CanEvict(ctx, pod)
			}
			if errors.Is(err, kube.ErrBudget) {
				return wait.State{For: fmt.Sprintf("%s, which uses the token Secret %s: %v", pod, secret, err), Hint: kube.HintFor(err)}, nil
			} else if err != nil {
				return wait.State{}, err
			}
		}
		return wait.State{}, nil
	})
}

func (r *Run) reissue(ctx context.Context, ref kube.Ref) error {
	emptied := false
	loop := wait.Loop{Every: 250 * time.Millisecond, Patience: r.patience()}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		secret, exists, err := r.edges.Kube.TokenSecret(ctx, ref)
		stale := r.outgoingToken(secret.Token)
		switch {
		case err != nil || !exists || secret.Token != "" && !stale:
			return wait.State{}, err
		case stale && emptied:
			return wait.State{}, fault.Refused.Errorf("the token Secret %s got a token from the old key again", ref).
				WithHint("stop whatever restores it, such as a kube-controller-manager on an old master, then run the same command again")
		case stale:
			err = r.edges.Kube.ReissueToken(ctx, ref)
			emptied = err == nil
		}
		return wait.State{For: fmt.Sprintf("kube-controller-manager to fill %s", ref)}, err
	})
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
