package kubeapi

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"rotator/internal/kube"
)

// LivePodsOn implements kube.Reader.
func (c *Client) LivePodsOn(ctx context.Context, node string) ([]kube.Pod, error) {
	var pods []kube.Pod
	_, err := each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}, func(pod *corev1.Pod) {
		pods = append(pods, TrimPod(pod))
	})
	return pods, err
}

// Evict implements kube.Writer.
func (c *Client) Evict(ctx context.Context, pod kube.Pod) error {
	return Evict(ctx, c.typed.CoreV1().RESTClient(), pod)
}

// CanEvict implements kube.Reader.
func (c *Client) CanEvict(ctx context.Context, pod kube.Pod) error {
	return Evict(ctx, c.typed.CoreV1().RESTClient(), pod, metav1.DryRunAll)
}

// Evict evicts this very pod through a client of the core API group.
func Evict(ctx context.Context, core rest.Interface, pod kube.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID), DryRun: dryRun},
	}
	// client-go would sleep out a refusal's Retry-After, and the caller has other pods to see to.
	err := core.Post().MaxRetries(0).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
	switch {
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return kube.ErrBudget
	case apierrors.IsTooManyRequests(err):
		return kube.Refusal{Reason: err.Error(), Hint: "see which admission webhook holds it back, or whether the API server is overloaded"}
	}
	return ignoreReplaced(pod, err)
}

// DeletePod implements kube.Writer.
func (c *Client) DeletePod(ctx context.Context, pod kube.Pod) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID)}
	return ignoreReplaced(pod, c.typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options))
}

// ignoreReplaced accepts that the pod is gone, or that its name now has another UID.
func ignoreReplaced(pod kube.Pod, err error) error {
	if err == nil || isGone(pod.Name, err) || apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID") {
		return nil
	}
	return fmt.Errorf("pod %s: %w", pod, err)
}
