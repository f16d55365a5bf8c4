package kube

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/consumers"
)

const rootCAConfigMap = "kube-root-ca.crt"

// TrimNode keeps what a rotation needs.
func TrimNode(node *corev1.Node) Node {
	trimmed := Node{Name: node.Name, CreatedAt: node.CreationTimestamp.Time, Mark: markOf(node), NodePool: node.Labels["karpenter.sh/nodepool"]}
	if strings.HasPrefix(node.Spec.ProviderID, "aws://") {
		trimmed.InstanceID = path.Base(node.Spec.ProviderID)
	}
	trimmed.Uncordoned = trimmed.Mark == Retiring && !node.Spec.Unschedulable
	trimmed.Disrupted = slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "karpenter.sh/disrupted" })
	trimmed.Ready = slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	return trimmed
}

// TrimPod keeps what a rotation needs.
func TrimPod(pod *corev1.Pod) Pod {
	trimmed := Pod{
		Ref: Ref{pod.Namespace, pod.Name}, UID: string(pod.UID), Node: pod.Spec.NodeName, Workload: workloadOf(pod),
		ScheduledAt: pod.CreationTimestamp.Time, Terminating: pod.DeletionTimestamp != nil, HostNetwork: pod.Spec.HostNetwork,
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodReady:
			trimmed.Ready = true
		case condition.Type == corev1.PodScheduled && condition.LastTransitionTime.After(trimmed.ScheduledAt):
			trimmed.ScheduledAt = condition.LastTransitionTime.Time
		}
	}
	for _, use := range consumers.Uses(&pod.Spec) {
		switch {
		case use.Kind == consumers.ConfigMap:
			trimmed.ReadsRootCA = trimmed.ReadsRootCA || use.Name == rootCAConfigMap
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

func workloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		return Workload{Static, Ref{pod.Namespace, pod.Name}}
	}
	if owner == nil {
		return Workload{Bare, Ref{pod.Namespace, pod.Name}}
	}
	if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); hashed && owner.Kind == "ReplicaSet" {
		return Workload{"Deployment", Ref{pod.Namespace, name}}
	}
	return Workload{owner.Kind, Ref{pod.Namespace, owner.Name}}
}
