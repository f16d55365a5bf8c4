package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// reissueTokens has no overlap to offer: Kubernetes revokes a Secret's token as it reissues it.
func reissueTokens(ctx context.Context, t *Tools) error {
	if namespace, name, interrupted := strings.Cut(t.state().Reissuing, "/"); interrupted {
		if err := reissueInUse(ctx, t, kube.Ref{Namespace: namespace, Name: name}); err != nil {
			return err
		}
	}
	stale, err := t.Credentials.StaleTokenSecrets(ctx)
	if err != nil {
		return err
	}
	stale, left, err := withoutHeldSecrets(ctx, t, stale)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		if err := reissueAll(ctx, t, stale); err != nil {
			return err
		}
	}
	if err := t.Hook.Tokens(ctx); err != nil {
		return err
	}
	return cmp.Or(reach(ctx, t, tokensMilestone), left.stop())
}

func reissueAll(ctx context.Context, t *Tools, stale []kube.TokenSecret) error {
	if err := t.When.Await(ctx, t.reissuing(nil)); err != nil {
		return err
	}
	err := awaitJobs(ctx, t, func(context.Context) (pods []kube.Pod, _ error) {
		consumers := t.API.BySecret()
		for _, secret := range stale {
			pods = append(pods, consumers[secret.Ref]...)
		}
		return pods, nil
	})
	if err != nil {
		return err
	}
	findings := check.RevokedTokens(t.Course, t.API.Cached, stale)
	if err := finding.Refusal("reissue token Secrets", findings); err != nil {
		return err
	}
	finding.Warn(t.Progress, findings)
	if err := awaitLeader(ctx, t); err != nil {
		return err
	}
	names := words.Map(stale, func(secret kube.TokenSecret) string { return secret.String() })
	err = t.Journal.Save(ctx, func(state *checkpoint.State) {
		state.Audit.Tokens = words.Union(state.Audit.Tokens, names)
		if t.Hook.Listens() {
			state.UnannouncedTokens = words.Union(state.UnannouncedTokens, names)
		}
	})
	if err != nil {
		return err
	}
	// Those in use go first: the rest may be waited for from outside, by way of the hook.
	mounted, emergency := t.API.MountedSecrets(), t.state().Emergency()
	var unused []kube.Ref
	for _, secret := range stale {
		if !mounted[secret.Ref] || emergency {
			unused = append(unused, secret.Ref)
		} else if err := reissueInUse(ctx, t, secret.Ref); err != nil {
			return err
		}
	}
	if len(unused) > 0 {
		if err := t.When.Await(ctx, t.reissuing(nil)); err != nil {
			return err
		}
	}
	if err := wait.Each(ctx, unused, func(secret kube.Ref) error { return reissue(ctx, t, secret) }); err != nil {
		return err
	}
	// A pod that came meanwhile may have read the old token.
	mounted = t.API.MountedSecrets()
	for _, secret := range unused {
		if mounted[secret] && !emergency {
			if err := reissueInUse(ctx, t, secret); err != nil {
				return err
			}
		}
	}
	t.Progress.Info("reissued " + words.Some(names))
	return nil
}

// awaitLeader makes sure of the key with which a Secret would be refilled, before any is revoked.
func awaitLeader(ctx context.Context, t *Tools) error {
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		token, err := t.Kube.SampleToken(ctx)
		if err != nil || !t.Credentials.IsOutgoingToken(token) {
			return wait.State{}, err
		}
		return wait.State{
			For:  "a kube-controller-manager leader that no longer signs with the old key",
			Hint: "stop the one that `kubectl -n kube-system get lease kube-controller-manager` names",
		}, nil
	})
}

// reissueInUse keeps the gap short: one Secret, then at once its consumers.
func reissueInUse(ctx context.Context, t *Tools, secret kube.Ref) error {
	if t.state().Reissuing != secret.String() {
		if err := t.When.AwaitReady(ctx, t.reissuing(t.API.BySecret()[secret]), func() error { return awaitEvictable(ctx, t, secret) }); err != nil {
			return err
		}
		t.Course.Timeout.Hold(intent.TokenIsRevoked)
		if err := t.Journal.Save(ctx, func(state *checkpoint.State) { state.Reissuing = secret.String() }); err != nil {
			return err
		}
	}
	if err := reissue(ctx, t, secret); err != nil {
		return err
	}
	if err := Restart(ctx, t, t.API.BySecret()[secret]); err != nil {
		return err
	}
	if err := t.Journal.Save(ctx, func(state *checkpoint.State) { state.Reissuing = "" }); err != nil {
		return err
	}
	t.HoldTimeoutIfUnsafe()
	return nil
}

// reissuing is the reissue of a token Secret with these consumers, which are restarted one at a time in each workload.
func (t *Tools) reissuing(consumers []kube.Pod) permit.Disruption {
	most, sizes := 1, map[kube.Workload]int{}
	for _, pod := range consumers {
		sizes[pod.Workload]++
		most = max(most, sizes[pod.Workload])
	}
	return permit.Disruption{Kind: permit.ReissueToken, Takes: time.Duration(most) * t.restartTakes()}
}

// awaitEvictable keeps a token alive while a budget would keep its consumers from being restarted.
func awaitEvictable(ctx context.Context, t *Tools, secret kube.Ref) error {
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		for _, pod := range t.API.BySecret()[secret] {
			t.Health.NoteServing(pod.Workload)
			judge := t.Health.Judge()
			err := judge.MayEvict(pod)
			if err == nil && judge.IsLastReady(pod) {
				_, err = judge.MayTakeDown(false)
			}
			if err == nil {
				err = t.Kube.CanEvict(ctx, pod)
			}
			if errors.Is(err, kube.ErrBudget) {
				return wait.State{For: fmt.Sprintf("%s, which uses the token Secret %s: %v", pod, secret, err), Hint: kube.HintFor(err)}, t.When.Stop()
			} else if err != nil {
				return wait.State{}, err
			}
		}
		return wait.State{}, nil
	})
}

func reissue(ctx context.Context, t *Tools, ref kube.Ref) error {
	emptied := false
	loop := wait.Loop{Every: 250 * time.Millisecond, Patience: t.Course.Patience()}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		secret, exists, err := t.Kube.TokenSecret(ctx, ref)
		stale := t.Credentials.IsOutgoingToken(secret.Token)
		switch {
		case err != nil || !exists || secret.Token != "" && !stale:
			return wait.State{}, err
		case stale && emptied:
			return wait.State{}, fault.Refused.Errorf("the token Secret %s got a token from the old key again", ref).
				WithHint("stop whatever restores it, such as a kube-controller-manager on an old master, then run the same command again")
		case stale:
			err = t.Kube.ReissueToken(ctx, ref)
			emptied = err == nil
		}
		return wait.State{For: fmt.Sprintf("kube-controller-manager to fill %s", ref)}, err
	})
}
