package kubeapi

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"rotator/internal/kinds"
	"rotator/internal/kube"
)

// podValues visits what is written into pods, and into the templates of pods that are yet to come.
func (c *Client) podValues(ctx context.Context, visit func(kube.Value)) error {
	for _, kind := range kinds.BuiltIn {
		if _, err := each(ctx, c.lister(kind), metav1.ListOptions{}, func(object kinds.Object) {
			if _, template := kinds.Of(object); template != nil && makesPods(object) {
				specValues(named(string(kind), object), &template.Spec, visit)
			}
		}); err != nil {
			return err
		}
	}
	// A webhook may have added to a pod what its template lacks.
	_, err := each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		switch workload := workloadOf(pod); {
		case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case workload.Kind == kube.Bare || workload.Kind == kube.Static:
			specValues(named("Pod", pod), &pod.Spec, visit)
		default:
			specValues(workload, &pod.Spec, visit)
		}
	})
	return err
}

// lister lists a built-in kind in all namespaces. The client of any built-in group can decode them all.
func (c *Client) lister(kind kinds.Kind) func(context.Context, metav1.ListOptions) (kinds.List, error) {
	return func(ctx context.Context, options metav1.ListOptions) (kinds.List, error) {
		_, list := kind.Empty()
		return list, c.typed.CoreV1().RESTClient().Get().AbsPath(kind.Path(metav1.NamespaceAll)).VersionedParams(&options, scheme.ParameterCodec).Do(ctx).Into(list)
	}
}

// makesPods reports whether a template has pods yet to come that no other template speaks for.
func makesPods(object kinds.Object) bool {
	switch object := object.(type) {
	case *appsv1.ReplicaSet:
		return metav1.GetControllerOfNoCopy(object) == nil // else it is its owner's present template, or an earlier revision
	case *batchv1.Job:
		return !slices.ContainsFunc(object.Status.Conditions, endsJob)
	}
	return true
}

func named(kind string, object metav1.Object) kube.Workload {
	return kube.Workload{Kind: kind, Ref: kube.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}}
}

func endsJob(condition batchv1.JobCondition) bool {
	return condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
}

func specValues(workload kube.Workload, spec *corev1.PodSpec, visit func(kube.Value)) {
	if workload == kube.KubeletPatchSet { // its CA is no one's copy, and goes with the rotation
		return
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		field := func(name, text string) {
			if text != "" {
				visit(kube.Value{Kind: workload.Kind, Ref: workload.Ref, Field: container.Name + "'s " + name, Data: []byte(text)})
			}
		}
		field("command", strings.Join(container.Command, "\n"))
		field("args", strings.Join(container.Args, "\n"))
		for _, variable := range container.Env {
			field("env "+variable.Name, variable.Value)
		}
	}
}
