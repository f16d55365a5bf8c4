package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

type reconciler struct {
	options   Options
	api       client.WithWatch // not cached
	cache     cache.Cache
	sources   *sources
	found     *found
	events    events.EventRecorder
	rollouts  *rollouts
	evictions *evictions
	canaries  *canaries
	memories  *memories
}

func newReconciler(options Options, api client.WithWatch, evictor workload.Evictor, cache cache.Cache, sources *sources, events events.EventRecorder) *reconciler {
	return &reconciler{
		options: options, api: api, cache: cache, sources: sources, events: events,
		found:     &found{kinds: slices.Clone(workload.Kinds)},
		rollouts:  &rollouts{limit: options.MaxRollouts, holders: map[workload.ID]bool{}},
		evictions: &evictions{evictor: evictor, patience: options.RolloutTimeout, rounds: map[workload.ID]*round{}},
		canaries:  newCanaries(),
		memories:  &memories{all: map[workload.ID]*memory{}, edits: map[workload.ID]reload.Edit{}},
	}
}

// Reconcile brings one workload up to date with the objects that it uses.
func (r *reconciler) Reconcile(ctx context.Context, id workload.ID) (reconcile.Result, error) {
	w, err := workload.Get(ctx, r.cache, id)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if err != nil || w.Object.GetDeletionTimestamp() != nil || !r.inScope(ctx, w) {
		r.letGo(id)
		r.memories.forget(id)
		return reconcile.Result{}, nil
	}
	m := r.memories.of(w)
	if m.patchedFrom == w.Object.GetResourceVersion() {
		return reconcile.Result{}, nil // the cache has yet to show the last patch
	}

	if pause := time.Until(m.retryAt); pause > 0 {
		return reconcile.Result{RequeueAfter: pause}, nil
	}

	t := &turn{reconciler: r, memory: m}
	if original, isStandIn := w.Original(); isStandIn && r.options.actsOn(w.Kind) {
		err = t.replace(ctx, original, w)
	} else {
		err = t.look(ctx, w)
	}

	// Each of these means that a cache is behind, which is no failure to report.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, snapshot.ErrSourceChanged) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	if err != nil {
		r.warn(ctx, w, m, append(t.problems, warning(failed, "%v", err)))
		m.backOff(time.Now())
		r.rollouts.release(id) // or workloads whose writes are refused could take every place
		return reconcile.Result{}, err
	}
	if t.queued && m.pause > 0 {
		return reconcile.Result{RequeueAfter: t.again}, nil // it has yet to try again, so its failure stands
	}
	m.pause = 0
	r.warn(ctx, w, m, t.problems)
	if len(t.problems) > 0 {
		t.lookAgainIn(reminder)
	}
	return reconcile.Result{RequeueAfter: t.again}, nil
}

// policyOf also keeps a workload whose annotations are gone, until it is unpinned.
func (r *reconciler) policyOf(w workload.Workload) (wishes policy.Policy, managed bool) {
	wishes = policy.Of(w, r.options.Defaults)
	switch {
	case r.options.Webhook != nil:
		return wishes.Refused("the controller runs with --webhook-url, and so restarts nothing"), false
	case !r.options.actsOn(w.Kind):
		return wishes.Refused("the controller runs without --workload-types=%s", w.Kind.Plural()), false
	}
	return wishes, wishes.Managed || w.Record() != "" && slices.Contains(workload.Kinds, w.Kind) && namesACopy(w)
}

func namesACopy(w workload.Workload) bool {
	return slices.ContainsFunc(consumers.Uses(&w.Template.Spec), func(use consumers.Use) bool {
		_, isCopy := snapshot.SourceOf(use.Ref().Object())
		return isCopy
	})
}

func (r *reconciler) letGo(id workload.ID) {
	r.evictions.stop(id)
	r.rollouts.release(id)
	r.canaries.forget(id)
}

// assess gathers the facts from caches. The Live reader is for copies that they lack.
// Without the key it returns a plan too, which is good only for naming the inputs.
func (r *reconciler) assess(ctx context.Context, w workload.Workload, wishes policy.Policy, m *memory, live *digest.Live) (*reload.Plan, error) {
	facts := reload.Facts{
		Workload: w, Policy: wishes, Now: time.Now(), Unrecorded: m.unrecorded,
		Objects: r.view(ctx, w.Namespace, live), OtherRecords: []string{m.record},
	}
	var keyErr error
	facts.Key, keyErr = digest.KeyFor(ctx, r.api, w.Namespace, facts.Objects, wishes.Install.IgnoredKind)
	replicaSets := &metav1.PartialObjectMetadataList{}
	replicaSets.SetGroupVersionKind(kinds.ListOf(kinds.ReplicaSet.InAPI()))
	err := r.cache.List(ctx, replicaSets, client.InNamespace(w.Namespace), client.MatchingFields{byOwner: string(w.Object.GetUID())})
	for _, replicaSet := range replicaSets.Items {
		facts.OtherRecords = append(facts.OtherRecords, replicaSet.Annotations[record.Annotation])
	}
	return reload.Assess(facts), cmp.Or(keyErr, err)
}
