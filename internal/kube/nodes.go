package kube

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

const (
	// markAnnotation tells rotator's own taints and cordons from the operator's.
	markAnnotation = "rotator/node"
	// addedAnnotation lists what retiring a Node added that it did not have already.
	addedAnnotation = "rotator/added"
	addedCordon     = "cordon"
	addedLabel      = "label"
)

var (
	markNames = map[NodeMark]string{Avoided: "avoided", Retiring: "retiring", Fenced: "fenced"}
	// kOps' own taint, which its add-ons tolerate.
	avoidTaint = corev1.Taint{Key: "kops.k8s.io/scheduled-for-update", Effect: corev1.TaintEffectPreferNoSchedule}
	fenceTaint = corev1.Taint{Key: "rotator/fenced", Effect: corev1.TaintEffectNoSchedule}
)

func markOf(node *corev1.Node) NodeMark {
	for mark, name := range markNames {
		if node.Annotations[markAnnotation] == name {
			return mark
		}
	}
	return Unmarked
}

// MarkNode implements Writer.
func (c *Client) MarkNode(ctx context.Context, name string, mark NodeMark) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		if markOf(node) == Retiring && mark != Retiring {
			return false
		}
		applyMark(node, mark)
		return true
	})
}

// RetireNode implements Writer.
func (c *Client) RetireNode(ctx context.Context, name string, restriction Restriction) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		clearMark(node)
		retire(node, restriction)
		return true
	})
}

// ReinstateNode implements Writer.
func (c *Client) ReinstateNode(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		if markOf(node) != Retiring {
			return false
		}
		applyMark(node, Avoided)
		return true
	})
}

func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node) (changed bool), dryRun ...string) error {
	nodes := c.typed.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil || !edit(node) {
			return ignoreGone(name, err)
		}
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{DryRun: dryRun})
		return ignoreGone(name, err)
	})
}

func applyMark(node *corev1.Node, mark NodeMark) {
	clearMark(node)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, markAnnotation, markNames[mark])
	switch mark {
	case Unmarked:
		delete(node.Annotations, markAnnotation)
	case Avoided:
		node.Spec.Taints = append(node.Spec.Taints, avoidTaint)
	case Fenced:
		node.Spec.Taints = append(node.Spec.Taints, fenceTaint)
	case Retiring:
		retire(node, Restriction{Cordon: true, Exclude: true})
	}
}

func clearMark(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.MatchTaint(&avoidTaint) || taint.MatchTaint(&fenceTaint)
	})
	added := strings.Fields(node.Annotations[addedAnnotation])
	if slices.Contains(added, addedCordon) {
		node.Spec.Unschedulable = false
	}
	if slices.Contains(added, addedLabel) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, addedAnnotation)
}

func retire(node *corev1.Node, restriction Restriction) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, markAnnotation, markNames[Retiring])
	var added []string
	if !restriction.Cordon {
		node.Spec.Taints = append(node.Spec.Taints, avoidTaint)
	} else if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		added = append(added, addedCordon)
	}
	if restriction.Exclude && !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "")
		added = append(added, addedLabel)
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, addedAnnotation, strings.Join(added, " "))
}

// DeleteNode implements Writer.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	return ignoreGone(name, c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
}

// HeldNodes implements Reader.
func (c *Client) HeldNodes(ctx context.Context) ([]string, error) {
	var tight []*policyv1.PodDisruptionBudget
	_, err := each(ctx, c.typed.PolicyV1().PodDisruptionBudgets("").List, metav1.ListOptions{}, func(budget *policyv1.PodDisruptionBudget) {
		if budget.Status.DisruptionsAllowed == 0 && budget.Status.ExpectedPods > 0 && budget.Spec.Selector != nil {
			tight = append(tight, budget)
		}
	})
	var names []string
	for _, budget := range tight {
		selector, invalid := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && invalid == nil {
			_, err = each(ctx, c.typed.CoreV1().Pods(budget.Namespace).List, metav1.ListOptions{LabelSelector: selector.String()}, func(pod *corev1.Pod) {
				names = append(names, pod.Spec.NodeName)
			})
		}
	}
	return names, err
}

// CriticalNodes implements Reader.
func (c *Client) CriticalNodes(ctx context.Context) ([]string, error) {
	services := map[Ref]bool{{metav1.NamespaceSystem, "kube-dns"}: true}
	err := c.webhooks(ctx, func(hook webhook) {
		if service := hook.client.Service; service != nil && (hook.policy == nil || *hook.policy == admissionv1.Fail) {
			services[Ref{service.Namespace, service.Name}] = true
		}
	})
	if err != nil {
		return nil, err
	}
	var names []string
	_, err = each(ctx, c.typed.DiscoveryV1().EndpointSlices("").List, metav1.ListOptions{}, func(slice *discoveryv1.EndpointSlice) {
		for _, endpoint := range slice.Endpoints {
			if endpoint.NodeName != nil && services[Ref{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}] {
				names = append(names, *endpoint.NodeName)
			}
		}
	})
	return names, err
}
