package workload

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/reload/custom"
)

// Kind is for migrate.
type Kind = kinds.Kind

// DeploymentConfig is for migrate.
const DeploymentConfig = kinds.DeploymentConfig

var (
	// Kinds are those that every cluster has, and that rotator always acts on.
	Kinds = []kinds.Kind{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet}
	// Optional are those that an install must ask for.
	Optional = []kinds.Kind{kinds.CronJob, kinds.Job, kinds.Rollout, kinds.DeploymentConfig}
)

// shape is how a workload rolls out a new template.
type shape struct {
	Replicas int32 // how many pods it keeps running
	// Manual says why a new template replaces not all of its pods, if that is so.
	Manual string
	// Borrowed names the workload that holds its template, if another does.
	Borrowed string
	// OnJobTemplate are the annotations that a CronJob gives its Jobs.
	OnJobTemplate map[string]string

	selector *metav1.LabelSelector
	progress Progress
	// A pod's owner is either the workload, or a set whose name ends in this label's value.
	revisionLabel string
}

func shapeOf(object client.Object) shape {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return shape{
			Replicas: ptr.Deref(o.Spec.Replicas, 1), Manual: when(o.Spec.Paused, paused),
			selector: o.Spec.Selector, progress: deploymentProgress(o), revisionLabel: appsv1.DefaultDeploymentUniqueLabelKey,
		}
	case *appsv1.StatefulSet:
		return shape{
			Replicas: ptr.Deref(o.Spec.Replicas, 1),
			Manual:   when(o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType, onDelete) + when(partitionOf(o) > 0, partitioned),
			selector: o.Spec.Selector, progress: statefulSetProgress(o),
		}
	case *appsv1.DaemonSet:
		return shape{
			Replicas: o.Status.DesiredNumberScheduled, Manual: when(o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType, onDelete),
			selector: o.Spec.Selector, progress: daemonSetProgress(o),
		}
	case *batchv1.CronJob:
		return shape{OnJobTemplate: o.Spec.JobTemplate.Annotations}
	case *custom.Rollout:
		return shape{
			Replicas: ptr.Deref(o.Spec.Replicas, 1), Manual: when(o.Spec.Paused, paused),
			Borrowed: when(o.Spec.WorkloadRef.Name != "", o.Spec.WorkloadRef.Kind+" "+o.Spec.WorkloadRef.Name),
			selector: o.Spec.Selector, progress: rolloutProgress(o), revisionLabel: "rollouts-pod-template-hash",
		}
	case *custom.DeploymentConfig:
		return shape{
			Replicas: o.Spec.Replicas, Manual: whyConfigWaits(o),
			selector: &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, progress: configProgress(o),
		}
	}
	return shape{}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
