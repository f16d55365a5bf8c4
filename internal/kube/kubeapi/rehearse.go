package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/kube"
)

// Rehearse implements kube.Reader.
func (c *Client) Rehearse(ctx context.Context, write kube.Rehearsal) error {
	switch write.Write {
	case kube.Cordoning:
		return c.editNode(ctx, write.Name, func(node *corev1.Node) bool {
			applyMark(node, kube.Retiring)
			return true
		}, metav1.DryRunAll)
	case kube.Reissuing:
		return c.emptyToken(ctx, write.Ref, metav1.DryRunAll)
	case kube.Sampling:
		if err := c.createSample(ctx, metav1.DryRunAll); !apierrors.IsAlreadyExists(err) { // a killed run may have left one
			return err
		}
		return nil
	case kube.PublishingCA:
		return c.rehearseEdit(ctx, write.Ref, corev1.ServiceAccountRootCAKey)
	case kube.Replacing:
		return c.rehearseReplacement(ctx, write.Ref, write.Workload)
	case kube.DeletingPod:
		return ignoreGone(write.Name, c.typed.CoreV1().Pods(write.Namespace).Delete(ctx, write.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	case kube.DeletingNode:
		return ignoreGone(write.Name, c.typed.CoreV1().Nodes().Delete(ctx, write.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	case kube.HoldingDrift:
		return c.holdDrift(ctx, true, metav1.DryRunAll)
	case kube.Pruning:
		return c.rehearseEdit(ctx, write.Ref, clientCAField)
	}
	return fmt.Errorf("%q cannot be rehearsed", write.Write)
}

// rehearseEdit changes a bundle by a line break, or creates its ConfigMap if there is none.
func (c *Client) rehearseEdit(ctx context.Context, ref kube.Ref, field string) error {
	configMaps, dryRun := c.typed.CoreV1().ConfigMaps(ref.Namespace), []string{metav1.DryRunAll}
	present, err := configMaps.Get(ctx, ref.Name, metav1.GetOptions{})
	if isGone(ref.Name, err) {
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}, metav1.CreateOptions{DryRun: dryRun})
		if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		return err
	}
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {field: present.Data[field] + "\n"}})
	if err == nil {
		_, err = configMaps.Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	}
	return err
}
