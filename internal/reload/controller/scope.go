package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// Scope is the part of the cluster that a controller looks after.
type Scope struct {
	Namespaces        []string // empty for all
	IgnoreNamespaces  []string
	NamespaceSelector labels.Selector
	Selector          labels.Selector // of workloads
	ObjectSelector    labels.Selector // of Secrets and ConfigMaps
	Kinds             []kinds.Kind    // those of workload.Optional to act on
	IgnoreKinds       []kinds.Kind    // and those not even to warn of
}

func (s Scope) actsOn(kind kinds.Kind) bool {
	return slices.Contains(workload.Kinds, kind) || slices.Contains(s.Kinds, kind) && !slices.Contains(s.IgnoreKinds, kind)
}

func (s Scope) watches(namespace string) bool {
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)
}

func (s Scope) watchedNamespaces() []string {
	if len(s.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return s.Namespaces
}

func (s Scope) cacheOptions() cache.Options {
	options := cache.Options{
		DefaultTransform: s.trim, ByObject: map[client.Object]cache.ByObject{},
		DefaultWatchErrorHandler: func(ctx context.Context, reflector *toolscache.Reflector, err error) {
			if !apierrors.IsNotFound(err) { // a custom kind may be removed, and come back
				toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
			}
		},
	}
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
func (s Scope) trim(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
		if w := workload.Of(object); w.Kind != "" && (!s.actsOn(w.Kind) || w.MadeByCronJob()) {
			w.Template.Spec = corev1.PodSpec{}
			delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		}
	}
	if metadata, ok := item.(*metav1.PartialObjectMetadata); ok {
		metadata.Annotations = map[string]string{record.Annotation: metadata.Annotations[record.Annotation]}
	}
	return item, nil
}

func replicaSetMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: kinds.ReplicaSet.InAPI().GroupVersion().String(), Kind: string(kinds.ReplicaSet)}}
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Namespace"}}
}

func (r *reconciler) inScope(ctx context.Context, w workload.Workload) bool {
	return r.options.Selector.Matches(labels.Set(w.Object.GetLabels())) && r.namespaceInScope(ctx, w.Namespace)
}

func (r *reconciler) namespaceInScope(ctx context.Context, name string) bool {
	scope := r.options.Scope
	if !scope.watches(name) || slices.Contains(scope.IgnoreNamespaces, name) {
		return false
	}
	if scope.NamespaceSelector.Empty() {
		return true
	}
	namespace := namespaceMetadata()
	err := r.cache.Get(ctx, client.ObjectKey{Name: name}, namespace)
	return err == nil && scope.NamespaceSelector.Matches(labels.Set(namespace.Labels))
}
