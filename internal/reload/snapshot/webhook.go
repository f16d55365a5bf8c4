package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// Webhook pins a workload as it is written, so that a manifest which names the
// source starts no rollout. It reads live objects, because a Secret and its
// user are often applied in the same breath.
type Webhook struct {
	API      client.Client
	Defaults policy.Defaults
	InScope  func(context.Context, workload.Workload) bool
}

// Handle never refuses a write: the controller pins what the webhook could not.
func (h Webhook) Handle(ctx context.Context, request admission.Request) admission.Response {
	patch, err := h.pin(ctx, request)
	if err != nil {
		return admission.Allowed("").WithWarnings("rotator did not pin snapshots: " + err.Error())
	}
	return admission.Patched("", patch...)
}

func (h Webhook) pin(ctx context.Context, request admission.Request) ([]jsonpatch.Operation, error) {
	w, err := decode(request, request.Object.Raw)
	if err != nil {
		return nil, err
	}
	wishes := policy.Of(w, h.Defaults)
	if !wishes.Snapshot.Any() || !h.InScope(ctx, w) {
		return nil, nil
	}
	api := h.API
	if ptr.Deref(request.DryRun, false) {
		api = client.NewDryRunClient(api)
	}
	objects := digest.NewLive(ctx, api, request.Namespace)
	key, err := digest.KeyFor(ctx, api, request.Namespace, objects, h.Defaults.IgnoredKind)
	if err != nil {
		return nil, err
	}

	question := Request{Template: Split(w.Template), Policy: wishes, Objects: objects, Key: key}
	if len(request.OldObject.Raw) > 0 {
		old, err := decode(request, request.OldObject.Raw)
		if err != nil {
			return nil, err
		}
		before := Split(old.Template)
		question.Previous, question.NewRollout = before.Pins, before.Manifest() != question.Template.Manifest()
		question.Owed = owed(question, record.Decode(old.Record()))
	}
	pins, copies := Pin(question)
	if err := objects.Err(); err != nil {
		return nil, err
	}
	for _, planned := range copies {
		if err := planned.Create(ctx, api, request.Namespace, key); err != nil {
			return nil, err
		}
	}
	return w.Diff(question.Template.With(pins), "")
}

// owed finds the changes that the controller would deliver next, so that one rollout can bring them too.
func owed(r Request, delivered record.Record) (objects []consumers.Ref) {
	if !r.NewRollout || delivered.Key != r.Key.ID() {
		return nil
	}
	uses := slices.DeleteFunc(consumers.Uses(&r.Template.Unpinned.Spec), func(use consumers.Use) bool { return !r.Policy.Install.Reads(use.Kind) })
	for _, trigger := range r.Policy.Triggers(uses, r.Objects, nil) {
		if sum := delivered.Digests[trigger.ID()]; sum != "" && sum != trigger.Digest(r.Key, r.Objects.Get(trigger.Object())) {
			objects = append(objects, trigger.Object())
		}
	}
	return objects
}

func decode(request admission.Request, raw []byte) (workload.Workload, error) {
	kind := kinds.Kind(request.Kind.Kind)
	if !slices.Contains(workload.Kinds, kind) {
		return workload.Workload{}, errors.New("it is not a Deployment, a StatefulSet or a DaemonSet")
	}
	object, _ := kind.Empty()
	if err := json.Unmarshal(raw, object); err != nil {
		return workload.Workload{}, err
	}
	object.SetNamespace(request.Namespace)
	return workload.Of(object), nil
}
