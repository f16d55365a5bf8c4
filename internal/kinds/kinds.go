// Package kinds is the one table of the kinds of workload: where the API serves each, and where each keeps its pod template.
package kinds

import (
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/reload/custom"
)

// Kind is a kind of object that makes pods from a template.
type Kind string

// The kinds.
const (
	Deployment            Kind = "Deployment"
	StatefulSet           Kind = "StatefulSet"
	DaemonSet             Kind = "DaemonSet"
	CronJob               Kind = "CronJob"
	Job                   Kind = "Job"
	ReplicaSet            Kind = "ReplicaSet"
	ReplicationController Kind = "ReplicationController"
	Rollout               Kind = "Rollout"
	DeploymentConfig      Kind = "DeploymentConfig"
)

// BuiltIn are the kinds that every cluster serves.
var BuiltIn = []Kind{Deployment, StatefulSet, DaemonSet, ReplicaSet, ReplicationController, CronJob, Job}

type template = *corev1.PodTemplateSpec

var table = map[Kind]row{
	Deployment:            rowOf(apps, &appsv1.DeploymentList{}, func(d *appsv1.Deployment) template { return &d.Spec.Template }),
	StatefulSet:           rowOf(apps, &appsv1.StatefulSetList{}, func(s *appsv1.StatefulSet) template { return &s.Spec.Template }),
	DaemonSet:             rowOf(apps, &appsv1.DaemonSetList{}, func(d *appsv1.DaemonSet) template { return &d.Spec.Template }),
	ReplicaSet:            rowOf(apps, &appsv1.ReplicaSetList{}, func(r *appsv1.ReplicaSet) template { return &r.Spec.Template }),
	CronJob:               rowOf(batch, &batchv1.CronJobList{}, func(c *batchv1.CronJob) template { return &c.Spec.JobTemplate.Spec.Template }),
	Job:                   rowOf(batch, &batchv1.JobList{}, func(j *batchv1.Job) template { return &j.Spec.Template }),
	ReplicationController: rowOf(core, &corev1.ReplicationControllerList{}, func(r *corev1.ReplicationController) template { return r.Spec.Template }),
	Rollout: rowOf(custom.Argo, &custom.List[custom.Rollout, *custom.Rollout]{},
		func(r *custom.Rollout) template { return &r.Spec.Template }),
	DeploymentConfig: rowOf(custom.OpenShift, &custom.List[custom.DeploymentConfig, *custom.DeploymentConfig]{},
		func(d *custom.DeploymentConfig) template { return &d.Spec.Template }),
}

var apps, batch, core = appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion, corev1.SchemeGroupVersion

// Object is one object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// List is a list of any kind.
type List interface {
	metav1.ListInterface
	runtime.Object
}

type row struct {
	group      schema.GroupVersion
	empty      func() (Object, List)
	templateOf func(runtime.Object) (_ template, isOfKind bool)
}

func rowOf[T any, P interface {
	*T
	Object
}](group schema.GroupVersion, list List, templateOf func(P) template) row {
	return row{
		group: group,
		empty: func() (Object, List) { return P(new(T)), list.DeepCopyObject().(List) },
		templateOf: func(object runtime.Object) (template, bool) {
			if typed, is := object.(P); is {
				return templateOf(typed), true
			}
			return nil, false
		},
	}
}

// Of returns an object's kind, or "" if it is no workload, and its pod template, which points into it.
// Only a ReplicationController can be without one.
func Of(object runtime.Object) (Kind, *corev1.PodTemplateSpec) {
	for kind, row := range table {
		if template, is := row.templateOf(object); is {
			return kind, template
		}
	}
	return "", nil
}

// Empty returns an object and a list of this kind, to read into.
func (k Kind) Empty() (Object, List) { return table[k].empty() }

// InAPI names the kind with its group and version.
func (k Kind) InAPI() schema.GroupVersionKind { return table[k].group.WithKind(string(k)) }

// ListOf names the list of any kind of object.
func ListOf(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}

// Path is where the API serves the kind's objects of one namespace, or for "" of all.
func (k Kind) Path(namespace string) string {
	root := "/apis"
	if table[k].group == core {
		root = "/api"
	}
	if namespace != metav1.NamespaceAll {
		namespace = "namespaces/" + namespace
	}
	return path.Join(root, table[k].group.String(), namespace, k.Plural())
}

// Plural is the kind's name in the API and in flags.
func (k Kind) Plural() string { return strings.ToLower(string(k)) + "s" }

// Runs reports whether the kind's pods run to an end, so that a change means another run.
func (k Kind) Runs() bool { return k == CronJob || k == Job }
