package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/wait"
)

// nudge is the pod annotation whose change makes the kubelet refresh volumes at once.
const nudge = "rotator/refreshed-for"

// Owns reports whether the pod is this workload's. Selectors may overlap.
func (w Workload) Owns(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return false
	case w.revisionLabel != "":
		return owner.Kind == string(kinds.ReplicaSet) && owner.Name == w.Name+"-"+pod.Labels[w.revisionLabel]
	case w.Kind == kinds.DeploymentConfig:
		return owner.Kind == string(kinds.ReplicationController) && pod.Annotations["openshift.io/deployment-config.name"] == w.Name
	}
	return owner.UID == w.Object.GetUID()
}

// Finished reports whether none of the pod's containers will run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Pods lists the workload's pods that have not finished.
func (w Workload) Pods(ctx context.Context, api client.Reader) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(w.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, fmt.Errorf("cannot list the pods of %s: %w", w.ID, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !w.Owns(&pod) || Finished(&pod) }), nil
}

// YoungestPodTime returns when the last of the pods was made, or the zero time if there is none.
func (w Workload) YoungestPodTime(ctx context.Context, api client.Reader) (time.Time, error) {
	pods, err := w.Pods(ctx, api)
	var youngest time.Time
	for _, pod := range pods {
		if pod.CreationTimestamp.After(youngest) {
			youngest = pod.CreationTimestamp.UTC()
		}
	}
	return youngest, err
}

// Nudge has the kubelets refresh the pods' volumes now, and not within a minute
// or two. Repeating it with the same fingerprint does nothing.
func (w Workload) Nudge(ctx context.Context, api client.Client, fingerprint string) error {
	pods, err := w.Pods(ctx, api)
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, nudge, fingerprint))
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Annotations[nudge] == fingerprint })
	return wait.Each(ctx, pods, func(pod corev1.Pod) error {
		return client.IgnoreNotFound(api.Patch(ctx, &pod, patch, fieldOwner))
	})
}
