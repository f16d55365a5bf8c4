package kubeapi

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

var errNoImage = errors.New("no pod of kube-system shows an image that nodes can pull")

// placedImage is an image, and a Node that runs it.
type placedImage struct{ image, node string }

// imageOnEveryNode is the one that kube-system's static pods and DaemonSets run on the most nodes, such as kube-proxy's.
// Nothing in it is called, but it could still have its say in a process of root's, so no other namespace's will do.
func (c *Client) imageOnEveryNode(ctx context.Context) (string, error) {
	isMaster := map[string]bool{}
	if _, err := each(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) { isMaster[node.Name] = TrimNode(node).Master }); err != nil {
		return "", err
	}
	running := map[placedImage]bool{}
	_, err := each(ctx, c.typed.CoreV1().Pods(metav1.NamespaceSystem).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		trimmed := TrimPod(pod)
		if perNode := trimmed.Workload.Kind == kube.Static || trimmed.Workload.Kind == kube.DaemonSet; perNode && trimmed.Ready && len(pod.Spec.ImagePullSecrets) == 0 {
			running[placedImage{pod.Spec.Containers[0].Image, trimmed.Node}] = true
		}
	})
	if err != nil {
		return "", err
	}
	return commonestImage(running, isMaster)
}

// commonestImage goes by the masters only where there is no node, since they may reach a registry that nodes cannot.
func commonestImage(running map[placedImage]bool, isMaster map[string]bool) (string, error) {
	onlyMasters := !slices.Contains(slices.Collect(maps.Values(isMaster)), false)
	nodes := map[string]int{}
	for place := range running {
		if master, exists := isMaster[place.node]; exists && master == onlyMasters {
			nodes[place.image]++
		}
	}
	if len(nodes) == 0 {
		return "", errNoImage
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(nodes)), func(a, b string) int { return nodes[a] - nodes[b] }), nil
}
