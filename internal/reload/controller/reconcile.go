package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"rotator/internal/consumers"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

type reconciler struct {
	options   Options
	api       client.Client // not cached
	cache     client.Reader
	sources   *sources
	events    events.EventRecorder
	rollouts  *rollouts
	evictions *evictions
	memories  *memories
}

func newReconciler(options Options, api client.Client, cache client.Reader, sources *sources, events events.EventRecorder) *reconciler {
	return &reconciler{
		options: options, api: api, cache: cache, sources: sources, events: events,
		rollouts:  &rollouts{limit: options.MaxRollouts, holders: map[workload.ID]bool{}},
		evictions: &evictions{api: api, patience: options.RolloutTimeout, rounds: map[workload.ID]*round{}},
		memories:  &memories{all: map[workload.ID]*memory{}},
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

	wishes, managed := r.policyOf(w)
	t := &turn{reconciler: r, memory: m}
	for _, problem := range wishes.Problems {
		t.problems = append(t.problems, badAnnotation(problem))
	}
	if managed {
		err = t.take(ctx, w, wishes)
	} else {
		r.letGo(id)
	}

	// Each of these means that a cache is behind, which is no failure to report.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, snapshot.ErrSourceChanged) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	if err != nil {
		r.warn(ctx, w, m, append(t.problems, warning("Failed", "%v", err)))
		if !inFlight(w.Record()) {
			r.rollouts.release(id)
		}
		return reconcile.Result{}, err
	}
	r.warn(ctx, w, m, t.problems)
	return reconcile.Result{RequeueAfter: t.again}, nil
}

// policyOf also keeps a workload whose annotations are gone, until it is unpinned.
func (r *reconciler) policyOf(w workload.Workload) (wishes policy.Policy, managed bool) {
	wishes = policy.Parse(w.Object.GetAnnotations(), w.Template.Annotations, r.options.Defaults)
	if wishes.Managed {
		return wishes, true
	}
	return wishes, w.Record() != "" && namesACopy(w)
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
}

// assess gathers the facts from caches. The Live reader is for copies that they lack.
func (r *reconciler) assess(ctx context.Context, w workload.Workload, wishes policy.Policy, m *memory, live *digest.Live) (*reload.Plan, error) {
	facts := reload.Facts{
		Workload: w, Policy: wishes, Now: time.Now(),
		Objects: r.sources.view(w.Namespace, live), OtherRecords: []string{m.record},
	}
	var err error
	if facts.Key, err = digest.EnsureKey(ctx, r.api, w.Namespace, facts.Objects); err != nil {
		return nil, err
	}
	replicaSets := &metav1.PartialObjectMetadataList{}
	replicaSets.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSetList"))
	if err := r.cache.List(ctx, replicaSets, client.InNamespace(w.Namespace), client.MatchingFields{byOwner: string(w.Object.GetUID())}); err != nil {
		return nil, err
	}
	for _, replicaSet := range replicaSets.Items {
		facts.OtherRecords = append(facts.OtherRecords, replicaSet.Annotations[record.Annotation])
	}
	return reload.Assess(facts), nil
}
