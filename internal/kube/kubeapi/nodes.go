package kubeapi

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

	"rotator/internal/kube"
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
	markNames = map[kube.NodeMark]string{kube.Avoided: "avoided", kube.Retiring: "retiring", kube.Fenced: "fenced"}
	// kOps' own taint, which its add-ons tolerate.
	avoidTaint = corev1.Taint{Key: "kops.k8s.io/scheduled-for-update", Effect: corev1.TaintEffectPreferNoSchedule}
	fenceTaint = corev1.Taint{Key: "rotator/fenced", Effect: corev1.TaintEffectNoSchedule}
)

func markOf(node *corev1.Node) kube.NodeMark {
	for mark, name := range markNames {
		if node.Annotations[markAnnotation] == name {
			return mark
		}
	}
	return kube.Unmarked
}

// MarkNode implements kube.Writer.
func (c *Client) MarkNode(ctx context.Context, name string, mark kube.NodeMark) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		if markOf(node) == kube.Retiring && mark != kube.Retiring {
			return false
		}
		applyMark(node, mark)
		return true
	})
}

// RetireNode implements kube.Writer.
func (c *Client) RetireNode(ctx context.Context, name string, restriction kube.Restriction) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		clearMark(node)
		retire(node, restriction)
		return true
	})
}

// ReinstateNode implements kube.Writer.
func (c *Client) ReinstateNode(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		if markOf(node) != kube.Retiring {
			return false
		}
		applyMark(node, kube.Avoided)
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

func applyMark(node *corev1.Node, mark kube.NodeMark) {
	clearMark(node)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, markAnnotation, markNames[mark])
	switch mark {
	case kube.Unmarked:
		delete(node.Annotations, markAnnotation)
	case kube.Avoided:
		node.Spec.Taints = append(node.Spec.Taints, avoidTaint)
	case kube.Fenced:
		node.Spec.Taints = append(node.Spec.Taints, fenceTaint)
	case kube.Retiring:
		retire(node, kube.Restriction{Cordon: true, Exclude: true})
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

func retire(node *corev1.Node, restriction kube.Restriction) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, markAnnotation, markNames[kube.Retiring])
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

// DeleteNode implements kube.Writer.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	return ignoreGone(name, c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
}

// HeldNodes implements kube.Reader.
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

// CriticalNodes implements kube.Reader.
func (c *Client) CriticalNodes(ctx context.Context) ([]string, error) {
	services := map[kube.Ref]bool{{Namespace: metav1.NamespaceSystem, Name: "kube-dns"}: true}
	err := c.webhooks(ctx, func(hook webhook) {
		if service := hook.client.Service; service != nil && (hook.policy == nil || *hook.policy == admissionv1.Fail) {
			services[kube.Ref{Namespace: service.Namespace, Name: service.Name}] = true
		}
	})
	if err != nil {
		return nil, err
	}
	var names []string
	_, err = each(ctx, c.typed.DiscoveryV1().EndpointSlices("").List, metav1.ListOptions{}, func(slice *discoveryv1.EndpointSlice) {
		for _, endpoint := range slice.Endpoints {
			if endpoint.NodeName != nil && services[kube.Ref{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}] {
				names = append(names, *endpoint.NodeName)
			}
		}
	})
	return names, err
}
