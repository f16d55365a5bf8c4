package workload

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kube"
	"rotator/internal/restart"
)

// Evict replaces the pods that were made no later than until, one at a time.
func (w Workload) Evict(ctx context.Context, api client.Client, until time.Time, options restart.Options) error {
	pods, err := w.Pods(ctx, api)
	if err != nil {
		return err
	}
	cluster := &evictor{api: api, last: trim(pods), list: func() ([]corev1.Pod, error) { return w.Pods(ctx, api) }}
	stale := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.CreationTimestamp.After(until) })
	return restart.Pods(ctx, cluster, trim(stale), options)
}

// evictor is a restart.Cluster of one workload. It asks the API server each
// time, which spares the controller a cache of every pod.
type evictor struct {
	api  client.Client
	list func() ([]corev1.Pod, error)
	last []kube.Pod // from the last list that worked
	err  error      // of the latest list
}

func (e *evictor) PodsOf(kube.Workload) []kube.Pod {
	pods, err := e.list()
	if err == nil {
		e.last = trim(pods)
	}
	e.err = err
	return slices.Clone(e.last)
}

func (e *evictor) Changed() <-chan struct{} { return nil }

func (e *evictor) Evict(ctx context.Context, pod kube.Pod) error {
	if e.err != nil {
		return e.err // the pod was picked from an old list
	}
	name := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	eviction := &policyv1.Eviction{ObjectMeta: name, DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID)}}
	err := e.api.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: name}, eviction)
	if apierrors.IsTooManyRequests(err) {
		return kube.ErrBudget
	}
	return client.IgnoreNotFound(err)
}

func trim(pods []corev1.Pod) []kube.Pod {
	trimmed := make([]kube.Pod, len(pods))
	for i, pod := range pods {
		trimmed[i] = kube.Pod{
			Ref: kube.Ref{Namespace: pod.Namespace, Name: pod.Name},
			UID: string(pod.UID),
			// Any one value puts them in one queue. Only kube.Bare and kube.Job are special.
			Workload:    kube.Workload{Kind: "workload"},
			ScheduledAt: pod.CreationTimestamp.Time,
			Terminating: pod.DeletionTimestamp != nil,
			Ready: slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
				return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
			}),
		}
	}
	return trimmed
}
