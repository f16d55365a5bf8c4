package simnode

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/node"
	"rotator/integration/lab/report"
	"rotator/integration/lab/traffic"
)

var podIPsGiven atomic.Uint32

// nextPodIP counts up from 100.96.0.1, across all nodes.
func nextPodIP() string {
	n := podIPsGiven.Add(1)
	return fmt.Sprintf("100.%d.%d.%d", 96+(n>>16), byte(n>>8), byte(n))
}

// worker runs one pod.
type worker struct {
	*Kubelet
	latest  atomic.Pointer[corev1.Pod]
	changed chan struct{}
	// terminate ends the pod's program, once the pod is being deleted. forget ends the worker too, once the pod is gone.
	terminate, forget context.CancelFunc
}

func (k *Kubelet) runPods(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	workers := map[types.UID]*worker{}
	follow.Objects(ctx, k.client.CoreV1().Pods(""), "spec.nodeName="+k.Name,
		func(pod *corev1.Pod) {
			if w := workers[pod.UID]; w != nil {
				w.update(pod)
				return
			}
			exists, forget := context.WithCancel(ctx)
			running, terminate := context.WithCancel(exists)
			w := &worker{Kubelet: k, changed: make(chan struct{}, 1), terminate: terminate, forget: forget}
			workers[pod.UID] = w
			k.present.Store(pod.Name, true)
			w.update(pod)
			wg.Go(func() {
				w.run(running)
				_ = follow.Retry(exists, follow.Pace, func() error { return w.finishDeletion(exists) })
			})
		},
		func(uid types.UID) {
			k.present.Delete(workers[uid].latest.Load().Name)
			workers[uid].forget()
			delete(workers, uid)
		})
}

func (w *worker) update(pod *corev1.Pod) {
	w.latest.Store(pod)
	if pod.DeletionTimestamp != nil {
		w.terminate()
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// run starts the pod once its volumes can be had, and keeps its status Ready until ctx ends.
func (w *worker) run(ctx context.Context) {
	pod, started := w.latest.Load(), metav1.Now()
	var held credentials
	err := follow.Retry(ctx, follow.Pace, func() (err error) {
		held, err = w.mount(ctx, pod)
		return err
	})
	if err != nil {
		return
	}
	w.clientCAs.start(pod)
	var wg sync.WaitGroup
	defer wg.Wait()
	if len(held.token) > 0 && len(held.ca) > 0 {
		wg.Go(func() { w.call(ctx, pod, held) })
	}

	ip := w.IP
	if !pod.Spec.HostNetwork {
		ip = nextPodIP()
	}
	for {
		_ = follow.Retry(ctx, follow.Pace, func() error { return w.reportRunning(ctx, started, ip) })
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		}
	}
}

func (w *worker) call(ctx context.Context, pod *corev1.Pod, held credentials) {
	caller := w.Pods.Start(traffic.Identity{Namespace: pod.Namespace, Name: pod.Name, Secret: held.secret, Token: report.DigestOf(held.token)})
	defer caller.End()
	traffic.Client{
		CA: held.ca, Token: held.token, Dial: w.Service, Turn: w.Pods.Turn,
		Done: func(result traffic.Result) { caller.Done(ctx, result) },
	}.Run(ctx)
}

func (w *worker) reportRunning(ctx context.Context, started metav1.Time, ip string) error {
	pod := w.latest.Load()
	if node.IsPodReady(pod) || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	pod = pod.DeepCopy()
	status, now := &pod.Status, metav1.Now()
	status.Phase, status.StartTime = corev1.PodRunning, &started
	status.HostIP, status.PodIP = w.IP, ip
	for _, kind := range []corev1.PodConditionType{corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	if len(status.ContainerStatuses) == 0 {
		for _, container := range pod.Spec.Containers {
			status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
			})
		}
	}
	_, err := w.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return ignoreOutdated(err)
}

func (w *worker) finishDeletion(ctx context.Context) error {
	pod := w.latest.Load()
	return ignoreOutdated(w.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, node.AtOnce(pod.UID)))
}

// ignoreOutdated drops the errors that say a newer state is on its way through the watch.
func ignoreOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
