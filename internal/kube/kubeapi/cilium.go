package kubeapi

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/kube"
)

var ciliumNodes = schema.GroupVersionResource{Group: "cilium.io", Version: "v2", Resource: "ciliumnodes"}

// Cilium implements kube.AddonReader.
func (c *Client) Cilium(ctx context.Context) (kube.Cilium, error) {
	cilium := kube.Cilium{KeyIDs: map[string]int{}}
	config, err := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "cilium-config", metav1.GetOptions{})
	if ignoreUnserved(err) != nil {
		return cilium, err
	}
	cilium.Config = config.Data

	noteImage := func(spec corev1.PodSpec) {
		for _, container := range spec.Containers {
			if container.Name == "cilium-agent" && !slices.Contains(cilium.Images, container.Image) {
				cilium.Images = append(cilium.Images, container.Image)
			}
		}
	}
	agents, err := c.typed.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "cilium", metav1.GetOptions{})
	if ignoreUnserved(err) != nil {
		return cilium, err
	}
	noteImage(agents.Spec.Template.Spec)
	if _, err := each(ctx, c.typed.CoreV1().Pods(metav1.NamespaceSystem).List, metav1.ListOptions{LabelSelector: "k8s-app=cilium"}, func(pod *corev1.Pod) {
		noteImage(pod.Spec)
	}); err != nil {
		return cilium, err
	}

	_, err = each(ctx, c.dynamic.Resource(ciliumNodes).List, metav1.ListOptions{}, func(node *unstructured.Unstructured) {
		id, _, _ := unstructured.NestedInt64(node.Object, "spec", "encryption", "key")
		cilium.KeyIDs[node.GetName()] = int(id)
	})
	return cilium, ignoreUnserved(err)
}
