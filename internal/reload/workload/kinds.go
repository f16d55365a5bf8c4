package workload

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/reload/custom"
)

// Kind is a kind of workload.
type Kind string

// The kinds.
const (
	Deployment       Kind = "Deployment"
	StatefulSet      Kind = "StatefulSet"
	DaemonSet        Kind = "DaemonSet"
	CronJob          Kind = "CronJob"
	Job              Kind = "Job"
	Rollout          Kind = "Rollout"
	DeploymentConfig Kind = "DeploymentConfig"
)

var (
	// Kinds are those that every cluster has, and that rotator always acts on.
	Kinds = []Kind{Deployment, StatefulSet, DaemonSet}
	// Optional are those that an install must ask for.
	Optional = []Kind{CronJob, Job, Rollout, DeploymentConfig}
)

// shape is all that sets the kinds apart.
type shape struct {
	Template *corev1.PodTemplateSpec // points into the object
	Replicas int32                   // how many pods it keeps running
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

var table = []row{
	rowOf(Deployment, &appsv1.DeploymentList{}, func(d *appsv1.Deployment) shape {
		return shape{
			Template: &d.Spec.Template, Replicas: ptr.Deref(d.Spec.Replicas, 1), Manual: when(d.Spec.Paused, paused),
			selector: d.Spec.Selector, progress: deploymentProgress(d), revisionLabel: appsv1.DefaultDeploymentUniqueLabelKey,
		}
	}),
	rowOf(StatefulSet, &appsv1.StatefulSetList{}, func(s *appsv1.StatefulSet) shape {
		return shape{
			Template: &s.Spec.Template, Replicas: ptr.Deref(s.Spec.Replicas, 1),
			Manual:   when(s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType, onDelete) + when(partitionOf(s) > 0, partitioned),
			selector: s.Spec.Selector, progress: statefulSetProgress(s),
		}
	}),
	rowOf(DaemonSet, &appsv1.DaemonSetList{}, func(d *appsv1.DaemonSet) shape {
		return shape{
			Template: &d.Spec.Template, Replicas: d.Status.DesiredNumberScheduled,
			Manual:   when(d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType, onDelete),
			selector: d.Spec.Selector, progress: daemonSetProgress(d),
		}
	}),
	rowOf(CronJob, &batchv1.CronJobList{}, func(c *batchv1.CronJob) shape {
		return shape{Template: &c.Spec.JobTemplate.Spec.Template, OnJobTemplate: c.Spec.JobTemplate.Annotations}
	}),
	rowOf(Job, &batchv1.JobList{}, func(j *batchv1.Job) shape {
		return shape{Template: &j.Spec.Template}
	}),
	rowOf(Rollout, &custom.List[custom.Rollout, *custom.Rollout]{}, func(r *custom.Rollout) shape {
		return shape{
			Template: &r.Spec.Template, Replicas: ptr.Deref(r.Spec.Replicas, 1), Manual: when(r.Spec.Paused, paused),
			Borrowed: when(r.Spec.WorkloadRef.Name != "", r.Spec.WorkloadRef.Kind+" "+r.Spec.WorkloadRef.Name),
			selector: r.Spec.Selector, progress: rolloutProgress(r), revisionLabel: "rollouts-pod-template-hash",
		}
	}),
	rowOf(DeploymentConfig, &custom.List[custom.DeploymentConfig, *custom.DeploymentConfig]{}, func(d *custom.DeploymentConfig) shape {
		return shape{
			Template: &d.Spec.Template, Replicas: d.Spec.Replicas, Manual: whyConfigWaits(d),
			selector: &metav1.LabelSelector{MatchLabels: d.Spec.Selector}, progress: configProgress(d),
		}
	}),
}

type row struct {
	kind    Kind
	empty   func() (client.Object, client.ObjectList)
	shapeOf func(client.Object) (shape, bool)
}

func rowOf[T any, P interface {
	*T
	client.Object
}](kind Kind, list client.ObjectList, shapeOf func(P) shape) row {
	return row{
		kind:  kind,
		empty: func() (client.Object, client.ObjectList) { return P(new(T)), list.DeepCopyObject().(client.ObjectList) },
		shapeOf: func(object client.Object) (shape, bool) {
			if typed, is := object.(P); is {
				return shapeOf(typed), true
			}
			return shape{}, false
		},
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Empty returns an object and a list of this kind, to read into.
func (k Kind) Empty() (client.Object, client.ObjectList) {
	return table[slices.IndexFunc(table, func(r row) bool { return r.kind == k })].empty()
}

// Plural is the kind's name in the API and in flags.
func (k Kind) Plural() string { return strings.ToLower(string(k)) + "s" }

// Runs reports whether the kind's pods run to an end, so that a change means another run.
func (k Kind) Runs() bool { return k == CronJob || k == Job }
