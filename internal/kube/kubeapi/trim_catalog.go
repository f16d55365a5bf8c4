package kubeapi

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"rotator/internal/kube"
)

func trimDeployment(d *appsv1.Deployment) kube.Controller {
	return replicated(kube.Deployment, &d.ObjectMeta, d.Spec.Replicas, &d.Spec.Template)
}

func trimStatefulSet(s *appsv1.StatefulSet) kube.Controller {
	controller := replicated(kube.StatefulSet, &s.ObjectMeta, s.Spec.Replicas, &s.Spec.Template)
	controller.InOrder = s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	return controller
}

func trimReplicaSet(s *appsv1.ReplicaSet) kube.Controller {
	return replicated(kube.ReplicaSet, &s.ObjectMeta, s.Spec.Replicas, &s.Spec.Template)
}

func replicated(kind string, object *metav1.ObjectMeta, replicas *int32, template *corev1.PodTemplateSpec) kube.Controller {
	controller := kube.Controller{Workload: kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: object.Namespace, Name: object.Name}}, NamesNode: template.Spec.NodeName != ""}
	if object.DeletionTimestamp == nil {
		controller.Replicas = int(ptr.Deref(replicas, 1))
	}
	return controller
}

func trimDaemonSet(set *appsv1.DaemonSet) kube.Controller {
	pod := set.Spec.Template.Spec
	affinity := nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity)
	only, tolerations, deleted := pod.NodeName, pod.Tolerations, set.DeletionTimestamp != nil
	return kube.Controller{
		Workload: kube.Workload{Kind: kube.DaemonSet, Ref: kube.Ref{Namespace: set.Namespace, Name: set.Name}},
		Critical: pod.PriorityClassName == "system-node-critical" || pod.PriorityClassName == "system-cluster-critical",
		BelongsOn: func(node kube.Node) bool {
			// A term that cannot be parsed matches nothing, for the scheduler too.
			matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
			_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, node.Taints, tolerations, repelsDaemons, true)
			return matches && !repelled && !deleted && (only == "" || only == node.Name)
		},
	}
}

// repelsDaemons leaves out the taints of a Node's conditions, which pass or which every DaemonSet's pod tolerates.
func repelsDaemons(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
}

func trimBudget(budget *policyv1.PodDisruptionBudget) kube.Budget {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil { // as for the API server, it then covers no pod
		selector = labels.Nothing()
	}
	status, policy := budget.Status, ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget)
	return kube.Budget{
		Ref: kube.Ref{Namespace: budget.Namespace, Name: budget.Name}, Selector: selector, Closed: status.DisruptionsAllowed == 0,
		KeepsUnready: policy != policyv1.AlwaysAllow && status.CurrentHealthy < status.DesiredHealthy,
	}
}

func trimService(service *corev1.Service) kube.Service {
	const annotation = "service.beta.kubernetes.io/aws-load-balancer-"
	toPods := service.Annotations[annotation+"nlb-target-type"] == "ip" || service.Annotations[annotation+"type"] == "nlb-ip"
	local := service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
	// A NodePort says that it is for a balancer only by asking for local traffic.
	balanced := service.Spec.Type == corev1.ServiceTypeLoadBalancer && !toPods || service.Spec.Type == corev1.ServiceTypeNodePort && local
	trimmed := kube.Service{Ref: kube.Ref{Namespace: service.Namespace, Name: service.Name}, Selector: labels.Nothing(), ByNodes: balanced, Local: local}
	if len(service.Spec.Selector) > 0 {
		trimmed.Selector = labels.SelectorFromValidatedSet(service.Spec.Selector)
	}
	return trimmed
}

func trimAttachment(attached *storagev1.VolumeAttachment) kube.Attachment {
	return kube.Attachment{Name: attached.Name, Node: attached.Spec.NodeName}
}
