// Package digest stands in for Secrets and ConfigMaps without keeping their values.
package digest

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
)

// CopyLabel marks the snapshots that rotator made.
const CopyLabel = "rotator/copy"

// Object is what is kept of a Secret or a ConfigMap. Its sums are not keyed,
// so they never leave the process: only a Key turns them into text.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Traits
	// WrittenAt is no earlier than the last time that a key was set. The API server does not note a removal.
	WrittenAt time.Time
	Rotated   bool  // of a provider class: the driver has replaced what a running pod was given
	sums      []sum // sorted by key
}

// Traits are the facts in an object's metadata that decide how it is treated.
type Traits struct {
	Ignored    bool   // by reloader.stakater.com/ignore, or as Unselected
	Unselected bool   // it lacks the labels that the install asks for
	Matches    bool   // reloader.stakater.com/match
	Copy       bool   // a snapshot
	Issued     bool   // Kubernetes fills it, and a cluster rotation replaces it
	Stray      string // the annotations of Reloader or Wave that mean nothing on it
}

type sum struct {
	key   string
	value [sha256.Size]byte
}

// Objects are those of one namespace.
type Objects interface {
	// Get returns nil for an object that does not exist.
	Get(object consumers.Ref) *Object
	Names(kind consumers.Kind) []string
}

// Of digests a Secret or a ConfigMap, and reads its metadata in the usual way.
func Of(source client.Object) *Object { return Marks{}.Of(source) }

func (m Marks) digest(source client.Object, values map[string][]byte) *Object {
	object := &Object{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: source.GetNamespace(), Name: source.GetName(), UID: source.GetUID(),
			ResourceVersion: source.GetResourceVersion(), CreationTimestamp: source.GetCreationTimestamp(),
		},
		Traits: m.traits(source),
	}
	for _, entry := range source.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(object.WrittenAt) {
			object.WrittenAt = entry.Time.Time
		}
	}
	object.sums = make([]sum, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		object.sums = append(object.sums, sum{key, sha256.Sum256(values[key])})
	}
	return object
}

func isIssued(source client.Object) bool {
	if secret, isSecret := source.(*corev1.Secret); isSecret {
		return secret.Type == corev1.SecretTypeServiceAccountToken
	}
	return source.GetName() == "kube-root-ca.crt"
}

// Empty returns an object of that kind to read into.
func Empty(kind consumers.Kind) client.Object {
	if kind == consumers.Secret {
		return &corev1.Secret{}
	}
	return &corev1.ConfigMap{}
}

// Has reports whether the object exists, and has the key if one is named.
func (o *Object) Has(key string) bool {
	if o == nil {
		return false
	}
	if key == "" {
		return true
	}
	_, found := slices.BinarySearchFunc(o.sums, key, func(s sum, key string) int { return strings.Compare(s.key, key) })
	return found
}

// Lacks reports whether a new pod with this use could not start.
func (o *Object) Lacks(use consumers.Use) bool {
	return use.NeedsObject && o == nil || use.NeedsKey && !o.Has(use.Key)
}

// Same reports whether no workload could tell the two versions apart.
func (o *Object) Same(other *Object) bool {
	return o.Traits == other.Traits && o.SameValues(other)
}

// SameValues leaves the metadata aside.
func (o *Object) SameValues(other *Object) bool { return slices.Equal(o.sums, other.sums) }

// DeepCopyObject lets an informer hold the object. Its sums never change, so they are shared.
func (o *Object) DeepCopyObject() runtime.Object {
	clone := *o
	return &clone
}
