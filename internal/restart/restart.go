// Package restart replaces pods by eviction: one at a time within a workload,
// all workloads at once, and within their disruption budgets.
package restart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
)

const (
	// startingFor is how long a pod that is not ready counts as starting, rather than broken.
	startingFor = 2 * time.Minute
	// scaledDownAfter is how long a workload may be whole but smaller before that is taken as its new size.
	scaledDownAfter = 15 * time.Second
	budgetRetry     = 2 * time.Second

	notReadyHint = "find why that workload's new pod is not ready"
)

// Cluster is what restarting needs of Kubernetes. A kube.Index provides the first two.
type Cluster interface {
	PodsOf(kube.Workload) []kube.Pod
	Changed() <-chan struct{}
	Evict(context.Context, kube.Pod) error
}

// Options pace a restart and follow it.
type Options struct {
	Patience time.Duration         // how long no workload may advance
	Waiting  func(reason string)   // optional
	Count    func(done, total int) // optional
}

// Pods evicts these pods and waits for each one's replacement.
func Pods(ctx context.Context, cluster Cluster, pods []kube.Pod, options Options) error {
	var queues []*queue
	byWorkload := map[kube.Workload]*queue{}
	for _, pod := range pods {
		if byWorkload[pod.Workload] == nil {
			byWorkload[pod.Workload] = &queue{cluster: cluster, workload: pod.Workload, stale: map[string]bool{}}
			queues = append(queues, byWorkload[pod.Workload])
		}
		byWorkload[pod.Workload].stale[pod.UID] = true
	}

	left := len(pods)
	loop := wait.Loop{Every: time.Second, Patience: options.Patience, Changed: cluster.Changed, Report: options.Waiting}
	return loop.Until(ctx, func(ctx context.Context) (wait.State, error) {
		err := wait.Each(ctx, queues, func(q *queue) error { return q.advance(ctx) })
		queues = slices.DeleteFunc(queues, func(q *queue) bool { return q.done })
		before := left
		left = 0
		for _, q := range queues {
			left += len(q.stale)
		}
		if options.Count != nil {
			options.Count(len(pods)-left, len(pods))
		}
		return wait.State{
			For:      words.Some(words.Map(queues, func(q *queue) string { return q.waitingFor })),
			Hint:     firstHint(queues),
			Advanced: left < before || slices.ContainsFunc(queues, func(q *queue) bool { return q.pausing }),
		}, err
	})
}

func firstHint(queues []*queue) string {
	if len(queues) == 0 {
		return ""
	}
	return queues[0].hint
}

// queue restarts the stale pods of one workload.
type queue struct {
	cluster  Cluster
	workload kube.Workload
	stale    map[string]bool // by UID

	evicted     string // the UID of the pod whose replacement is awaited
	evictedName kube.Ref
	ranOnce     bool // so nothing may replace it
	readyBefore int
	wholeSince  time.Time
	retryAt     time.Time
	waitingFor  string
	hint        string
	pausing     bool // for a pod that is starting, which ends by itself
	done        bool
}

func (q *queue) advance(ctx context.Context) error {
	pods := slices.DeleteFunc(q.cluster.PodsOf(q.workload), func(pod kube.Pod) bool { return pod.Finished })
	if q.evicted != "" && !q.replaced(pods) {
		return nil
	}
	q.evicted = ""

	waiting := slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return !q.stale[pod.UID] })
	clear(q.stale)
	for _, pod := range waiting {
		q.stale[pod.UID] = true
	}
	if len(waiting) == 0 {
		q.done = true
		return nil
	}
	next := slices.MinFunc(waiting, func(a, b kube.Pod) int { return cmp.Compare(worth(a), worth(b)) })
	starting, found := q.starting(pods)
	if q.pausing = found && worth(next) == serving; q.pausing {
		q.waitingFor, q.hint = fmt.Sprintf("%s to be ready", starting), notReadyHint
		return nil
	}
	return q.evict(ctx, next, kube.CountServing(pods))
}

func (q *queue) evict(ctx context.Context, pod kube.Pod, ready int) error {
	if time.Now().Before(q.retryAt) {
		return nil
	}
	q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s", pod), notReadyHint
	if !pod.Terminating {
		if err := q.cluster.Evict(ctx, pod); err != nil {
			q.retryAt = time.Now().Add(budgetRetry)
			q.waitingFor, q.hint = fmt.Sprintf("the eviction of %s (%v)", pod, err), kube.HintFor(err)
			if errors.Is(err, kube.ErrBudget) {
				return nil
			}
			return err
		}
	}
	q.evicted, q.evictedName, q.readyBefore, q.wholeSince = pod.UID, pod.Ref, ready, time.Time{}
	q.ranOnce = pod.RunsOnce
	return nil
}

// replaced reports whether the evicted pod is gone and the workload is as ready as it was.
func (q *queue) replaced(pods []kube.Pod) bool {
	if i := slices.IndexFunc(pods, func(pod kube.Pod) bool { return pod.UID == q.evicted }); i >= 0 {
		lingering := pods[i].Lingering()
		q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s (%v)", pods[i], lingering), lingering.Hint
		return false
	}
	q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s", q.evictedName), notReadyHint
	ready := kube.CountServing(pods)
	switch {
	case ready >= q.readyBefore || q.workload.Kind == kube.Bare || q.workload.Kind == kube.Job || q.ranOnce:
		return true
	case ready < len(pods):
		q.wholeSince = time.Time{}
	case q.wholeSince.IsZero():
		q.wholeSince = time.Now()
	}
	return !q.wholeSince.IsZero() && time.Since(q.wholeSince) >= scaledDownAfter
}

// starting finds a replacement that an earlier run, or a drain, left on its way.
func (q *queue) starting(pods []kube.Pod) (kube.Pod, bool) {
	for _, pod := range pods {
		if !q.stale[pod.UID] && !pod.Ready && !pod.Terminating && time.Since(pod.ScheduledAt) < startingFor {
			return pod, true
		}
	}
	return kube.Pod{}, false
}

const (
	leaving = iota
	idle
	serving
)

// worth orders pods so that those whose loss costs nothing go first.
func worth(pod kube.Pod) int {
	switch {
	case pod.Terminating:
		return leaving
	case !pod.Ready:
		return idle
	}
	return serving
}
