package workload

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
	"rotator/internal/restart"
)

// Evictor replaces a workload's pods by the same routine as a rotation does.
type Evictor struct {
	pods client.Reader
	core rest.Interface
}

// NewEvictor lists pods through a reader that must not be cached.
func NewEvictor(config *rest.Config, pods client.Reader) (Evictor, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return Evictor{}, err
	}
	return Evictor{pods: pods, core: core.RESTClient()}, nil
}

// Replace evicts the pods that were made no later than until, one at a time.
func (e Evictor) Replace(ctx context.Context, w Workload, until time.Time, patience time.Duration) error {
	pods, err := w.Pods(ctx, e.pods)
	if err != nil {
		return err
	}
	cluster := &livePods{core: e.core, last: w.trim(pods), list: func() ([]kube.Pod, error) {
		pods, err := w.Pods(ctx, e.pods)
		return w.trim(pods), err
	}}
	stale := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.CreationTimestamp.After(until) })
	return restart.Pods(ctx, cluster, w.trim(stale), restart.Options{Patience: patience})
}

// trim puts the pods in one queue, although those of a custom kind may have several ReplicaSets.
func (w Workload) trim(pods []corev1.Pod) []kube.Pod {
	trimmed := make([]kube.Pod, len(pods))
	for i := range pods {
		trimmed[i] = kubeapi.TrimPod(&pods[i])
		trimmed[i].Workload = kube.Workload{Kind: string(w.Kind), Ref: kube.Ref{Namespace: w.Namespace, Name: w.Name}}
	}
	return trimmed
}

// livePods is a restart.Cluster of one workload. It asks the API server each
// time, which spares the controller a cache of every pod.
type livePods struct {
	core rest.Interface
	list func() ([]kube.Pod, error)
	last []kube.Pod // from the last list that worked
	err  error      // of the latest list
}

func (l *livePods) PodsOf(kube.Workload) []kube.Pod {
	pods, err := l.list()
	if l.err = err; err == nil {
		l.last = pods
	}
	return slices.Clone(l.last)
}

func (l *livePods) Changed() <-chan struct{} { return nil }

func (l *livePods) Evict(ctx context.Context, pod kube.Pod) error {
	if l.err != nil {
		return l.err // the pod was picked from an old list
	}
	return kubeapi.Evict(ctx, l.core, pod)
}
