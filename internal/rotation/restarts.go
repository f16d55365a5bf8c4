package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/evict"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/restart"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// restartPods leaves unmanaged pods for the next gate to name.
func (r *Run) restartPods(ctx context.Context, trust phases.Trust) error {
	stale, err := r.stalePods(ctx, trust)
	if err != nil {
		return err
	}
	var pods []kube.Pod
	for _, pod := range stale {
		if unmanaged(pod.Pod) == "" || r.options.Overrides.ForcePods {
			pods = append(pods, pod.Pod)
		}
	}
	return r.restart(ctx, pods)
}

func podsOf(stale []stalePod) []kube.Pod {
	pods := make([]kube.Pod, len(stale))
	for i, pod := range stale {
		pods[i] = pod.Pod
	}
	return pods
}

// awaitJobs gives running Jobs among these pods the time that --wait-for-jobs names. What follows refuses for those that are left.
func (r *Run) awaitJobs(ctx context.Context, list func(context.Context) ([]kube.Pod, error)) error {
	if r.options.WaitForJobs == nil || r.options.Overrides.ForcePods {
		return nil
	}
	deadline := time.Now().Add(*r.options.WaitForJobs)
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		pods, err := list(ctx)
		jobs := slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.HasWorkToLose() })
		if err != nil || len(jobs) == 0 || !time.Now().Before(deadline) {
			return wait.State{}, err
		}
		return wait.State{For: "the running Jobs " + words.Some(words.Map(jobs, kube.Pod.String)) + " to end", Advanced: true}, nil
	})
}

func (r *Run) restart(ctx context.Context, pods []kube.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	var reachable, stranded []kube.Pod
	for _, pod := range pods {
		if node, exists := r.edges.Kube.Node(pod.Node); exists && !node.Ready {
			stranded = append(stranded, pod)
		} else {
			reachable = append(reachable, pod)
		}
	}
	cluster, restarted := r.withoutGhosts(), 0
	defer func() { r.countPods(restarted) }()
	err := restart.Pods(ctx, cluster, reachable, restart.Options{
		Patience: r.patienceWithPods(),
		Waiting:  r.edges.Progress.Waiting,
		Count: func(done, total int) {
			restarted = done
			r.edges.Progress.Count("pods", done, total)
		},
	})
	if err != nil {
		return err
	}
	return r.evictStranded(ctx, cluster, stranded)
}

// evictStranded waits only until the evictions are accepted: a kubelet that is away will not confirm them.
func (r *Run) evictStranded(ctx context.Context, cluster kube.Cluster, pods []kube.Pod) error {
	return r.until(ctx, func(ctx context.Context) (state wait.State, _ error) {
		before := len(pods)
		pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool {
			if pod.Terminating {
				return true
			}
			err := cluster.Evict(ctx, pod)
			if err != nil {
				state.For, state.Hint = fmt.Sprintf("the eviction of %s from a node that is not ready (%v)", pod, err), kube.HintFor(err)
			}
			return err == nil
		})
		state.Advanced = len(pods) < before
		return state, nil
	})
}

// hidingPods is a cluster without some of its pods.
type hidingPods struct {
	kube.Cluster
	hidden map[string]bool // by UID
}

func (c hidingPods) PodsOf(workload kube.Workload) []kube.Pod {
	return slices.DeleteFunc(c.Cluster.PodsOf(workload), func(pod kube.Pod) bool { return c.hidden[pod.UID] })
}

// withoutGhosts hides the pods of machines that are gone. They count as ready
// until Kubernetes collects them, which may be a minute after their Node.
func (r *Run) withoutGhosts() kube.Cluster {
	pods := r.edges.Kube.Pods() // before the Nodes, so that each one's Node is known
	exists := map[string]bool{}
	for _, node := range r.edges.Kube.Nodes() {
		exists[node.Name] = !r.ended[node.InstanceID]
	}
	ghosts := map[string]bool{}
	for _, pod := range pods {
		if pod.Node != "" && !exists[pod.Node] {
			ghosts[pod.UID] = true
		}
	}
	return hidingPods{r.judged(evict.Ordinary), ghosts}
}

func (r *Run) countPods(count int) {
	if r.journal == nil {
		return // `rotator consumers` holds no lease, so it writes no checkpoint
	}
	r.journal.edit(func(state *checkpoint) { state.Audit.Pods += count })
}

// deletePods is for an emergency, in which these pods are broken already and budgets protect nothing.
func (r *Run) deletePods(ctx context.Context, trust phases.Trust) error {
	stale, err := r.stalePods(ctx, trust)
	if err != nil {
		return err
	}
	var plugins, others []kube.Pod
	var spared []report.Subject
	for _, pod := range stale {
		switch {
		case pod.Terminating:
		case pod.Workload.Kind == kube.Bare && !r.options.Overrides.ForcePods:
			spared = append(spared, podSubject(pod.Pod, pod.reason))
		case pod.Workload.Kind == kube.DaemonSet && pod.HostNetwork:
			plugins = append(plugins, pod.Pod)
		default:
			others = append(others, pod.Pod)
		}
	}
	r.warn(warning("bare-pods", "", "pods with no controller were left, and can no longer reach the API").about(spared))
	// No other pod can start or stop while its node's network plugin has a dead token.
	for _, pods := range [][]kube.Pod{plugins, others} {
		if err := wait.Each(ctx, pods, func(pod kube.Pod) error { return r.edges.Kube.DeletePod(ctx, pod) }); err != nil {
			return err
		}
		r.countPods(len(pods))
		if err := r.awaitGone(ctx, pods); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) awaitGone(ctx context.Context, pods []kube.Pod) error {
	deleted := map[string]bool{}
	for _, pod := range pods {
		deleted[pod.UID] = true
	}
	least := len(pods)
	return r.until(ctx, func(context.Context) (wait.State, error) {
		left := slices.DeleteFunc(r.running(), func(pod kube.Pod) bool { return !deleted[pod.UID] })
		if len(pods) > 0 {
			r.edges.Progress.Count("pods", len(pods)-len(left), len(pods))
		}
		if len(left) == 0 {
			return wait.State{}, nil
		}
		state := wait.State{For: words.Some(words.Map(left, kube.Pod.String)) + " to stop", Hint: "check their finalizers", Advanced: len(left) < least}
		least = min(least, len(left))
		return state, nil
	})
}
