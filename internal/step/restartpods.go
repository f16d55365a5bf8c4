package step

import (
	"cmp"
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/evict"
	"rotator/internal/kube"
	"rotator/internal/restart"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// restartPods evicts the stale ones. It leaves unmanaged pods for the next gate to name.
func restartPods(ctx context.Context, t *Tools, at phases.Trust) error {
	stale, err := stalePods(ctx, t, at)
	if err != nil {
		return err
	}
	nodes, err := findHeldNodes(ctx, t)
	if err != nil {
		return err
	}
	free, left := nodes.split(stale)
	if len(free) > 0 {
		if err := t.awaitClocks(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(Restart(ctx, t, free), left.stop())
}

func stalePods(ctx context.Context, t *Tools, at phases.Trust) (pods []kube.Pod, _ error) {
	stale, err := t.Credentials.StalePods(ctx, at)
	for _, pod := range stale {
		pods = append(pods, pod.Pod)
	}
	return pods, err
}

// Restart evicts these pods, but for those that are spared, and waits for their replacements.
func Restart(ctx context.Context, t *Tools, pods []kube.Pod) error {
	var reachable, stranded []kube.Pod
	for _, pod := range pods {
		switch node, exists := t.API.Node(pod.Node); {
		case check.Spared(t.Course, pod):
		case exists && !node.Ready:
			stranded = append(stranded, pod)
		default:
			reachable = append(reachable, pod)
		}
	}
	if len(reachable)+len(stranded) == 0 {
		return nil
	}
	cluster, restarted := hidingPods{t.judged(evict.Ordinary), t.API.Ghosts()}, 0
	defer func() { countPods(t, restarted) }()
	options := restart.Options{
		Patience: t.patienceWithPods(),
		Waiting:  t.Progress.Waiting,
		Permit:   t.When.Permit, Rest: t.When.Rest, Takes: t.restartTakes(),
		Count: func(done, total int) {
			restarted = done
			t.Progress.Count("pods", done, total)
		},
	}
	if err := restart.Pods(ctx, cluster, reachable, options); err != nil {
		return err
	}
	options.Patience = t.Course.Patience()
	return restart.Stranded(ctx, cluster, stranded, options)
}

// hidingPods is a cluster without some of its pods.
type hidingPods struct {
	restart.Cluster
	hidden map[string]bool // by UID
}

func (c hidingPods) PodsOf(workload kube.Workload) []kube.Pod {
	return slices.DeleteFunc(c.Cluster.PodsOf(workload), func(pod kube.Pod) bool { return c.hidden[pod.UID] })
}

func countPods(t *Tools, count int) {
	t.Journal.Edit(func(state *checkpoint.State) { state.Audit.Pods += count })
}

// awaitJobs gives running Jobs among these pods the time that --wait-for-jobs names. What follows refuses for those that are left.
func awaitJobs(ctx context.Context, t *Tools, list func(context.Context) ([]kube.Pod, error)) error {
	if t.Course.WaitForJobs == nil || t.Course.Overrides.ForcePods {
		return nil
	}
	deadline := time.Now().Add(*t.Course.WaitForJobs)
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		pods, err := list(ctx)
		jobs := slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.HasWorkToLose() || !check.Spared(t.Course, pod) })
		if err != nil || len(jobs) == 0 || !time.Now().Before(deadline) {
			return wait.State{}, err
		}
		return wait.State{For: "the running Jobs " + words.Some(words.Map(jobs, kube.Pod.String)) + " to end", Advanced: true}, t.When.Stop()
	})
}
