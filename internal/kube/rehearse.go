package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Rehearsal is a write that a rotation makes, or that it waits for Kubernetes to make.
type Rehearsal struct {
	Write Write
	Ref
	Workload Workload // of a pod
}

// Write is a kind of Rehearsal, in the words of a message.
type Write string

// The writes that can be rehearsed.
const (
	Cordoning    Write = "cordoning the Node"
	Reissuing    Write = "reissuing the token Secret"
	Sampling     Write = "creating the Secret"
	PublishingCA Write = "publishing the CA in"
	Replacing    Write = "making a replacement for the pod"
	DeletingPod  Write = "deleting the pod"
	DeletingNode Write = "deleting the Node"
	HoldingDrift Write = "holding drift in"
	Pruning      Write = "pruning the ConfigMap"
)

// The rehearsals whose object is always the same.
var (
	SamplingAToken     = Rehearsal{Write: Sampling, Ref: sampleSecret}
	HoldingAllDrift    = Rehearsal{Write: HoldingDrift, Ref: Ref{Name: "Karpenter's NodePools"}}
	PruningAggregation = Rehearsal{Write: Pruning, Ref: Ref{metav1.NamespaceSystem, aggregationConfigMap}}
)

// RootCAIn names a namespace's kube-root-ca.crt.
func RootCAIn(namespace string) Ref { return Ref{namespace, rootCAConfigMap} }

// Rehearse implements Reader.
func (c *Client) Rehearse(ctx context.Context, write Rehearsal) error {
	switch write.Write {
	case Cordoning:
		return c.editNode(ctx, write.Name, func(node *corev1.Node) bool {
			applyMark(node, Retiring)
			return true
		}, metav1.DryRunAll)
	case Reissuing:
		return c.emptyToken(ctx, write.Ref, metav1.DryRunAll)
	case Sampling:
		if err := c.createSample(ctx, metav1.DryRunAll); !apierrors.IsAlreadyExists(err) { // a killed run may have left one
			return err
		}
		return nil
	case PublishingCA:
		return c.rehearseEdit(ctx, write.Ref, corev1.ServiceAccountRootCAKey)
	case Replacing:
		return c.rehearseReplacement(ctx, write.Ref, write.Workload)
	case DeletingPod:
		return ignoreGone(write.Name, c.typed.CoreV1().Pods(write.Namespace).Delete(ctx, write.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	case DeletingNode:
		return ignoreGone(write.Name, c.typed.CoreV1().Nodes().Delete(ctx, write.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	case HoldingDrift:
		return c.holdDrift(ctx, true, metav1.DryRunAll)
	case Pruning:
		return c.rehearseEdit(ctx, write.Ref, clientCAField)
	}
	return fmt.Errorf("%q cannot be rehearsed", write.Write)
}

// rehearseEdit changes a bundle by a line break, or creates its ConfigMap if there is none.
func (c *Client) rehearseEdit(ctx context.Context, ref Ref, field string) error {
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
