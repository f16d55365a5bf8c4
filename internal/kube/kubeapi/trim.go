package kubeapi

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/consumers"
	"rotator/internal/kube"
)

// crashLoop is more restarts than a sound container has while its node starts.
const crashLoop = 3

// TrimNode keeps what a rotation needs.
func TrimNode(node *corev1.Node) kube.Node {
	trimmed := kube.Node{Name: node.Name, CreatedAt: node.CreationTimestamp.Time, Mark: markOf(node), NodePool: node.Labels["karpenter.sh/nodepool"]}
	if strings.HasPrefix(node.Spec.ProviderID, "aws://") {
		trimmed.InstanceID = path.Base(node.Spec.ProviderID)
	} else if node.Spec.ProviderID == "" && strings.HasPrefix(node.Name, "i-") {
		trimmed.InstanceID = node.Name // as kOps names it; the cloud controller has yet to say so
	}
	trimmed.Labels, trimmed.Taints, trimmed.Volumes = node.Labels, node.Spec.Taints, len(node.Status.VolumesAttached)
	trimmed.MaxPods = int(node.Status.Allocatable.Pods().Value())
	trimmed.Master = slices.ContainsFunc(masterRoles, func(role string) bool {
		return metav1.HasLabel(node.ObjectMeta, role) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == role })
	})
	trimmed.Excluded = metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
	trimmed.Uncordoned = trimmed.Mark == kube.Retiring && !node.Spec.Unschedulable
	trimmed.Disrupted = slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "karpenter.sh/disrupted" })
	if i := slices.IndexFunc(node.Spec.Taints, isStartUpTaint); i >= 0 {
		trimmed.Unfit = "still has the taint " + node.Spec.Taints[i].Key
	}
	for _, condition := range node.Status.Conditions {
		switch holds := condition.Status == corev1.ConditionTrue; {
		case condition.Type == corev1.NodeReady && holds:
			trimmed.Ready, trimmed.ReadyAt = true, condition.LastTransitionTime.Time
		case condition.Type == corev1.NodeReady:
			trimmed.Silent = condition.Status == corev1.ConditionUnknown
		case condition.Type == corev1.NodeNetworkUnavailable && holds:
			trimmed.Unfit = "has no network"
		}
	}
	return trimmed
}

var masterRoles = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/api-server"}

// startUpTaints are the last parts of the keys that Kubernetes, Karpenter, and
// network and storage plugins take off a Node once their part of it works.
var startUpTaints = []string{"not-ready", "agent-not-ready", "network-unavailable", "uninitialized", "unregistered"}

func isStartUpTaint(taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && slices.Contains(startUpTaints, path.Base(taint.Key))
}

// TrimPod keeps what a rotation needs.
func TrimPod(pod *corev1.Pod) kube.Pod {
	trimmed := kube.Pod{
		Ref: kube.Ref{Namespace: pod.Namespace, Name: pod.Name}, UID: string(pod.UID), Node: pod.Spec.NodeName, Workload: workloadOf(pod),
		ScheduledAt: pod.CreationTimestamp.Time, Terminating: pod.DeletionTimestamp != nil, HostNetwork: pod.Spec.HostNetwork,
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Labels:   pod.Labels, Finalizers: pod.Finalizers, ServiceAccount: pod.Spec.ServiceAccountName, Pinned: isPinned(pod), TiedToNode: namesItsNode(&pod.Spec),
	}
	if pod.DeletionTimestamp != nil {
		trimmed.GraceEndsAt = pod.DeletionTimestamp.Time
	}
	ends := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	trimmed.RunsOnce = ends && trimmed.Workload.Kind != kube.Bare && trimmed.Workload.Kind != kube.Static
	readStatus(&trimmed, &pod.Status)
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil || volume.AWSElasticBlockStore != nil {
			trimmed.Volumes++
		}
	}
	for _, use := range consumers.Uses(&pod.Spec) {
		switch {
		case use.Kind == consumers.ConfigMap:
			trimmed.ReadsRootCA = trimmed.ReadsRootCA || use.Name == kube.RootCAConfigMap
		case use.Via != consumers.ImagePull && !slices.Contains(trimmed.Secrets, use.Name):
			trimmed.Secrets = append(trimmed.Secrets, use.Name)
		}
	}
	trimmed.IgnoresCordon = slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		return (toleration.Key == "" || toleration.Key == corev1.TaintNodeUnschedulable) &&
			(toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule)
	})
	trimmed.HasToken = slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
			return source.ServiceAccountToken != nil
		})
	})
	return trimmed
}

func readStatus(p *kube.Pod, status *corev1.PodStatus) {
	p.Started = status.Phase == corev1.PodRunning
	for _, condition := range status.Conditions {
		switch holds := condition.Status == corev1.ConditionTrue; {
		case condition.Type == corev1.PodReady && holds:
			p.Ready, p.ReadyAt = true, condition.LastTransitionTime.Time
		case condition.Type != corev1.PodScheduled:
		case !holds:
			p.Trouble = condition.Reason
		case condition.LastTransitionTime.After(p.ScheduledAt):
			p.ScheduledAt = condition.LastTransitionTime.Time
		}
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && p.Trouble == "" {
			p.Trouble = waiting.Reason
		}
		if ended := container.LastTerminationState.Terminated; ended != nil && container.RestartCount >= crashLoop && ended.FinishedAt.After(p.CrashedAt) {
			p.CrashedAt = ended.FinishedAt.Time
		}
	}
}

func namesItsNode(spec *corev1.PodSpec) bool {
	if spec.NodeSelector[corev1.LabelHostname] != "" {
		return true
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	byName := func(required corev1.NodeSelectorRequirement) bool {
		return required.Operator == corev1.NodeSelectorOpIn && (required.Key == corev1.LabelHostname || required.Key == metav1.ObjectNameField)
	}
	return !slices.ContainsFunc(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), byName)
	})
}

func isPinned(pod *corev1.Pod) bool {
	says := func(annotation, value string) bool { return strings.EqualFold(pod.Annotations[annotation], value) }
	return says("cluster-autoscaler.kubernetes.io/safe-to-evict", "false") ||
		says("karpenter.sh/do-not-disrupt", "true") || says("karpenter.sh/do-not-evict", "true")
}

func workloadOf(pod *corev1.Pod) kube.Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return kube.Workload{Kind: kube.Static, Ref: kube.Ref{Namespace: pod.Namespace, Name: pod.Name}}
	}
	if owner == nil {
		return kube.Workload{Kind: kube.Bare, Ref: kube.Ref{Namespace: pod.Namespace, Name: pod.Name}}
	}
	if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); hashed && owner.Kind == kube.ReplicaSet {
		return kube.Workload{Kind: kube.Deployment, Ref: kube.Ref{Namespace: pod.Namespace, Name: name}}
	}
	return kube.Workload{Kind: owner.Kind, Ref: kube.Ref{Namespace: pod.Namespace, Name: owner.Name}}
}
