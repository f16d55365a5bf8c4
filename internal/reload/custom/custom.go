// Package custom declares the fields that rotator reads of other projects' kinds.
// They are only ever patched, so the fields that are left out are never lost.
package custom

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// The API groups.
var (
	Argo         = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}
	OpenShift    = schema.GroupVersion{Group: "apps.openshift.io", Version: "v1"}
	SecretsStore = schema.GroupVersion{Group: "secrets-store.csi.x-k8s.io", Version: "v1"}
)

// Scheme knows these kinds and the built-in ones. The caller brings those, since every API group is slow to link.
func Scheme(addBuiltIn func(*runtime.Scheme) error) *runtime.Scheme {
	known := runtime.NewScheme()
	utilruntime.Must(addBuiltIn(known))
	add(known, Argo.WithKind("Rollout"), &Rollout{})
	add(known, OpenShift.WithKind("DeploymentConfig"), &DeploymentConfig{})
	add(known, SecretsStore.WithKind("SecretProviderClass"), &ProviderClass{})
	add(known, SecretsStore.WithKind("SecretProviderClassPodStatus"), &Mount{})
	return known
}

type pointerTo[T any] interface {
	*T
	runtime.Object
}

func add[T any, P pointerTo[T]](known *runtime.Scheme, kind schema.GroupVersionKind, object P) {
	known.AddKnownTypeWithName(kind, object)
	known.AddKnownTypeWithName(kind.GroupVersion().WithKind(kind.Kind+"List"), &List[T, P]{})
	metav1.AddToGroupVersion(known, kind.GroupVersion())
}

// List is a list of one of these kinds.
type List[T any, P pointerTo[T]] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *List[T, P]) DeepCopyObject() runtime.Object {
	clone := &List[T, P]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range clone.Items {
		clone.Items[i] = *P(&l.Items[i]).DeepCopyObject().(P)
	}
	return clone
}
