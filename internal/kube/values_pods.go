package kube

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// podValues visits what is written into pods, and into the templates of pods that are yet to come.
func (c *Client) podValues(ctx context.Context, visit func(Value)) error {
	apps, batch, core := c.typed.AppsV1(), c.typed.BatchV1(), c.typed.CoreV1()
	for _, list := range []func() error{
		specs(ctx, apps.Deployments("").List, visit, func(d *appsv1.Deployment) (Workload, *corev1.PodSpec) {
			return named("Deployment", d), &d.Spec.Template.Spec
		}),
		specs(ctx, apps.StatefulSets("").List, visit, func(s *appsv1.StatefulSet) (Workload, *corev1.PodSpec) {
			return named("StatefulSet", s), &s.Spec.Template.Spec
		}),
		specs(ctx, apps.DaemonSets("").List, visit, func(d *appsv1.DaemonSet) (Workload, *corev1.PodSpec) {
			return named(DaemonSet, d), &d.Spec.Template.Spec
		}),
		specs(ctx, apps.ReplicaSets("").List, visit, func(r *appsv1.ReplicaSet) (Workload, *corev1.PodSpec) {
			if metav1.GetControllerOfNoCopy(r) != nil { // its owner's present template, or an earlier revision
				return Workload{}, nil
			}
			return named("ReplicaSet", r), &r.Spec.Template.Spec
		}),
		specs(ctx, core.ReplicationControllers("").List, visit, func(r *corev1.ReplicationController) (Workload, *corev1.PodSpec) {
			if r.Spec.Template == nil {
				return Workload{}, nil
			}
			return named("ReplicationController", r), &r.Spec.Template.Spec
		}),
		specs(ctx, batch.CronJobs("").List, visit, func(j *batchv1.CronJob) (Workload, *corev1.PodSpec) {
			return named("CronJob", j), &j.Spec.JobTemplate.Spec.Template.Spec
		}),
		specs(ctx, batch.Jobs("").List, visit, func(j *batchv1.Job) (Workload, *corev1.PodSpec) {
			if slices.ContainsFunc(j.Status.Conditions, endsJob) {
				return Workload{}, nil
			}
			return named(Job, j), &j.Spec.Template.Spec
		}),
		// A webhook may have added to a pod what its template lacks.
		specs(ctx, core.Pods("").List, visit, func(pod *corev1.Pod) (Workload, *corev1.PodSpec) {
			switch workload := workloadOf(pod); {
			case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
				return Workload{}, nil
			case workload.Kind == Bare || workload.Kind == Static:
				return named("Pod", pod), &pod.Spec
			default:
				return workload, &pod.Spec
			}
		}),
	} {
		if err := list(); err != nil {
			return err
		}
	}
	return nil
}

func named(kind string, object metav1.Object) Workload {
	return Workload{kind, Ref{object.GetNamespace(), object.GetName()}}
}

func endsJob(condition batchv1.JobCondition) bool {
	return condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
}

// specs returns a function that lists one kind. specOf gives no spec for an object that will run nothing.
func specs[T, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), visit func(Value), specOf func(T) (Workload, *corev1.PodSpec)) func() error {
	return func() error {
		_, err := each(ctx, list, metav1.ListOptions{}, func(object T) {
			if workload, spec := specOf(object); spec != nil {
				containerValues(workload, spec.InitContainers, visit)
				containerValues(workload, spec.Containers, visit)
			}
		})
		return err
	}
}

func containerValues(workload Workload, containers []corev1.Container, visit func(Value)) {
	for _, container := range containers {
		field := func(name, text string) {
			if text != "" {
				visit(Value{Kind: workload.Kind, Ref: workload.Ref, Field: container.Name + "'s " + name, Data: []byte(text)})
			}
		}
		field("command", strings.Join(container.Command, "\n"))
		field("args", strings.Join(container.Args, "\n"))
		for _, variable := range container.Env {
			field("env "+variable.Name, variable.Value)
		}
	}
}
