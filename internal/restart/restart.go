// Package restart replaces pods by eviction: one at a time within a workload,
// all workloads at once, and within their disruption budgets.
package restart

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// usualRestart stands for the time that a pod takes to be replaced, until that has been seen.
const usualRestart = time.Minute

// Cluster is what restarting needs of Kubernetes.
type Cluster interface {
	Reader
	Evictor
}

// Reader answers from memory. A kube.Index is one.
type Reader interface {
	PodsOf(kube.Workload) []kube.Pod
	Changed() <-chan struct{}
}

// Evictor evicts a pod, or returns kube.ErrBudget.
type Evictor interface {
	Evict(context.Context, kube.Pod) error
}

// Options pace a restart and follow it. All but Patience are optional.
type Options struct {
	Patience time.Duration // how long no workload may advance
	Waiting  func(reason string)
	Rest     wait.Rest
	Count    func(done, total int)
	// Permit is asked before pods are evicted.
	Permit permit.Func
	// Takes is what Permit is told of a restart until one has been seen.
	Takes time.Duration
}

func (o Options) takes() time.Duration { return cmp.Or(o.Takes, usualRestart) }

// Pods evicts these pods and waits for each one's replacement. Without a permit it still waits for those that are on their way.
func Pods(ctx context.Context, cluster Cluster, pods []kube.Pod, options Options) error {
	r := &restarter{cluster: cluster, Options: options, queues: queuesOf(pods), total: len(pods), left: len(pods)}
	return wait.Loop{Every: time.Second, Patience: options.Patience, Changed: cluster.Changed, Report: options.Waiting, Rest: options.Rest}.Until(ctx, r.look)
}

// restarter carries out what the queues decide.
type restarter struct {
	Options
	cluster     Cluster
	queues      []*queue
	total, left int
	restarts    permit.Recent
}

func (r *restarter) look(ctx context.Context) (wait.State, error) {
	answer := r.Permit.Ask(permit.Disruption{Kind: permit.EvictPod, Takes: r.restarts.Or(r.takes())})
	var evicting []*queue
	for _, q := range r.queues {
		found := q.look(r.cluster.PodsOf(q.workload), time.Now())
		if found.restartTook > 0 {
			r.restarts.Add(found.restartTook)
		}
		if found.evict && answer.Go() {
			evicting = append(evicting, q)
		}
	}
	err := r.evict(ctx, evicting)

	r.queues = slices.DeleteFunc(r.queues, func(q *queue) bool { return len(q.stale) == 0 && !q.inFlight })
	before, awaited := r.left, r.queues
	r.left = 0
	for _, q := range r.queues {
		r.left += len(q.stale)
	}
	if r.Count != nil {
		r.Count(r.total-r.left, r.total)
	}
	if !answer.Go() && len(r.queues) > 0 {
		if awaited = slices.DeleteFunc(slices.Clone(r.queues), func(q *queue) bool { return !q.inFlight }); len(awaited) == 0 {
			return answer.State()
		}
	}
	state := wait.State{
		For:      words.Some(words.Map(awaited, func(q *queue) string { return q.waitingFor })),
		Advanced: r.left < before || slices.ContainsFunc(awaited, func(q *queue) bool { return q.pausing }),
	}
	if len(awaited) > 0 {
		state.Hint = awaited[0].hint
	}
	return state, err
}

func (r *restarter) evict(ctx context.Context, queues []*queue) error {
	return wait.Each(ctx, queues, func(q *queue) error {
		err := r.cluster.Evict(ctx, q.next)
		if q.answered(err, time.Now()); errors.Is(err, kube.ErrBudget) {
			return nil
		}
		return err
	})
}
