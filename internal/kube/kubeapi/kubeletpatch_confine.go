package kubeapi

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

func isConfined(set *appsv1.DaemonSet) bool { return len(set.Spec.Template.Spec.NodeSelector) > 0 }

// ConfineKubeletPatch implements kube.KubeletPatchWriter.
func (c *Client) ConfineKubeletPatch(ctx context.Context, nodes []string) error {
	set, err := c.kubeletPatchSet(ctx)
	if err != nil || set == nil || isConfined(set) {
		return err
	}
	if err := c.setPatchedLabel(ctx, nodes, `"true"`); err != nil {
		return err
	}
	// A rolling update would restart every pod for the new selector.
	confine := fmt.Appendf(nil, `{"spec":{"updateStrategy":{"type":%q,"rollingUpdate":null},"template":{"spec":{"nodeSelector":{%q:"true"}}}}}`,
		appsv1.OnDeleteDaemonSetStrategyType, kube.PatchedNodeLabel)
	_, err = c.typed.AppsV1().DaemonSets(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, confine, metav1.PatchOptions{})
	return ignoreGone(set.Name, err)
}

func (c *Client) unlabelPatchedNodes(ctx context.Context) error {
	var names []string
	_, err := each(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: kube.PatchedNodeLabel}, func(node *corev1.Node) {
		names = append(names, node.Name)
	})
	if err != nil {
		return err
	}
	return c.setPatchedLabel(ctx, names, "null")
}

func (c *Client) setPatchedLabel(ctx context.Context, nodes []string, valueJSON string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, kube.PatchedNodeLabel, valueJSON)
	return wait.Each(ctx, nodes, func(name string) error {
		_, err := c.typed.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return ignoreGone(name, err)
	})
}
