package step

import (
	"context"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// deletePods is for an emergency, in which the stale pods are broken already and budgets protect nothing.
func deletePods(ctx context.Context, t *Tools, at phases.Trust) error {
	if err := t.awaitClocks(ctx); err != nil {
		return err
	}
	stale, err := t.Credentials.StalePods(ctx, at)
	if err != nil {
		return err
	}
	var plugins, others []kube.Pod
	var spared []report.Subject
	for _, pod := range stale {
		switch {
		case pod.Terminating:
		case pod.Workload.Kind == kube.Bare && check.Spared(t.Course, pod.Pod):
			spared = append(spared, check.PodSubject(pod.Pod, pod.Reason))
		case pod.Workload.Kind == kube.DaemonSet && pod.HostNetwork:
			plugins = append(plugins, pod.Pod)
		default:
			others = append(others, pod.Pod)
		}
	}
	finding.Warn(t.Progress, finding.Warning("bare-pods", "", "pods with no controller were left, and can no longer reach the API").About(spared))
	// No other pod can start or stop while its node's network plugin has a dead token.
	for _, pods := range [][]kube.Pod{plugins, others} {
		if err := wait.Each(ctx, pods, func(pod kube.Pod) error { return t.Kube.DeletePod(ctx, pod) }); err != nil {
			return err
		}
		countPods(t, len(pods))
		if err := awaitGone(ctx, t, pods); err != nil {
			return err
		}
	}
	return nil
}

func awaitGone(ctx context.Context, t *Tools, pods []kube.Pod) error {
	deleted := map[string]bool{}
	for _, pod := range pods {
		deleted[pod.UID] = true
	}
	least := len(pods)
	return t.until(ctx, func(context.Context) (wait.State, error) {
		left := slices.DeleteFunc(t.API.Running(), func(pod kube.Pod) bool { return !deleted[pod.UID] })
		if len(pods) > 0 {
			t.Progress.Count("pods", len(pods)-len(left), len(pods))
		}
		if len(left) == 0 {
			return wait.State{}, nil
		}
		state := wait.State{For: words.Some(words.Map(left, kube.Pod.String)) + " to stop", Hint: "check their finalizers", Advanced: len(left) < least}
		least = min(least, len(left))
		return state, nil
	})
}
