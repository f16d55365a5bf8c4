package controller

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// Scope is the part of the cluster that a controller looks after.
type Scope struct {
	Namespaces        []string // empty for all
	IgnoreNamespaces  []string
	NamespaceSelector labels.Selector
	Selector          labels.Selector // of workloads
}

func (s Scope) cacheOptions() cache.Options {
	options := cache.Options{DefaultTransform: trim, ByObject: map[client.Object]cache.ByObject{}}
	for _, kind := range workload.Kinds {
		object, _ := kind.Empty()
		options.ByObject[object] = cache.ByObject{Label: s.Selector}
	}
	if len(s.Namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range s.Namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options
}

// trim drops what the controller never reads. A workload keeps the rest,
// because patches are computed from it.
func trim(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
	}
	if metadata, ok := item.(*metav1.PartialObjectMetadata); ok {
		metadata.Annotations = map[string]string{record.Annotation: metadata.Annotations[record.Annotation]}
	}
	return item, nil
}

func replicaSetMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "ReplicaSet"}}
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Namespace"}}
}

func (r *reconciler) inScope(ctx context.Context, w workload.Workload) bool {
	return r.options.Selector.Matches(labels.Set(w.Object.GetLabels())) && r.namespaceInScope(ctx, w.Namespace)
}

func (r *reconciler) namespaceInScope(ctx context.Context, name string) bool {
	scope := r.options.Scope
	listed := len(scope.Namespaces) == 0 || slices.Contains(scope.Namespaces, name)
	if !listed || slices.Contains(scope.IgnoreNamespaces, name) {
		return false
	}
	if scope.NamespaceSelector.Empty() {
		return true
	}
	namespace := namespaceMetadata()
	err := r.cache.Get(ctx, client.ObjectKey{Name: name}, namespace)
	return err == nil && scope.NamespaceSelector.Matches(labels.Set(namespace.Labels))
}
