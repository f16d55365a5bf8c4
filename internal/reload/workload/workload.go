// Package workload treats every kind of workload alike.
package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/kinds"
	"rotator/internal/reload/custom"
	"rotator/internal/reload/record"
)

const fieldOwner = client.FieldOwner("rotator")

// ErrDiscarded means that the API server accepted a patch and stored nothing.
var ErrDiscarded = errors.New("the patch changed nothing, so an admission webhook must have taken it back")

// ID names a workload.
type ID struct {
	Kind            kinds.Kind
	Namespace, Name string
}

func (id ID) String() string { return fmt.Sprintf("%s %s/%s", id.Kind, id.Namespace, id.Name) }

// Workload is a view of one object.
type Workload struct {
	ID
	Object   client.Object
	Template *corev1.PodTemplateSpec // points into the object
	shape
}

// Of views an object. Its Kind is empty if it is no workload.
func Of(object client.Object) Workload {
	kind, template := kinds.Of(object)
	return Workload{ID: ID{kind, object.GetNamespace(), object.GetName()}, Object: object, Template: template, shape: shapeOf(object)}
}

// Get reads one workload.
func Get(ctx context.Context, reader client.Reader, id ID) (Workload, error) {
	object, _ := id.Kind.Empty()
	err := reader.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, object)
	return Of(object), err
}

// List reads the workloads of the Kinds.
func List(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]Workload, error) {
	return ListKinds(ctx, reader, Kinds, options...)
}

// ListKinds reads the workloads of these kinds.
func ListKinds(ctx context.Context, reader client.Reader, wanted []kinds.Kind, options ...client.ListOption) ([]Workload, error) {
	var workloads []Workload
	for _, kind := range wanted {
		_, list := kind.Empty()
		if err := reader.List(ctx, list, options...); err != nil {
			return nil, fmt.Errorf("cannot list %ss: %w", kind, err)
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			workloads = append(workloads, Of(item.(client.Object)))
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return workloads, nil
}

// Record returns the text of the workload's own record.
func (w Workload) Record() string { return w.Object.GetAnnotations()[record.Annotation] }

// Diff returns the JSON patch that gives the workload this template and, unless
// it is empty, this record. It names only what differs, so it keeps fields that
// this build does not know.
func (w Workload) Diff(template *corev1.PodTemplateSpec, recordText string) ([]jsonpatch.Operation, error) {
	edited := Of(w.Object.DeepCopyObject().(client.Object))
	*edited.Template = *template
	if recordText != "" {
		annotated := metav1.ObjectMeta{Annotations: edited.Object.GetAnnotations()}
		metav1.SetMetaDataAnnotation(&annotated, record.Annotation, recordText)
		edited.Object.SetAnnotations(annotated.Annotations)
	}
	before, err := json.Marshal(w.Object)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(edited.Object)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreatePatch(before, after)
}

// Write stores the template and the record together. It fails with a conflict
// if the workload has changed since it was read.
func (w Workload) Write(ctx context.Context, api client.Writer, template *corev1.PodTemplateSpec, r record.Record) error {
	operations, err := w.Diff(template, r.Encode())
	if err != nil {
		return err
	}
	if rollout, is := w.Object.(*custom.Rollout); is && r.Delivery != nil && r.Delivery.RestartAt.After(rollout.Spec.RestartAt.Time) {
		operations = append(operations, jsonpatch.NewOperation("add", "/spec/restartAt", r.Delivery.RestartAt))
	}
	guard := jsonpatch.NewOperation("replace", "/metadata/resourceVersion", w.Object.GetResourceVersion())
	patch, err := json.Marshal(append(operations, guard))
	if err != nil {
		return err
	}
	target, _ := w.Kind.Empty()
	target.SetNamespace(w.Namespace)
	target.SetName(w.Name)
	err = api.Patch(ctx, target, client.RawPatch(types.JSONPatchType, patch), fieldOwner)
	if err == nil && target.GetResourceVersion() == w.Object.GetResourceVersion() {
		return ErrDiscarded
	}
	return err
}
