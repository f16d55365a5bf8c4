package controller

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

const (
	byObject = "object" // indexes workloads by the objects that matter to them
	byOwner  = "owner"  // indexes ReplicaSets by their Deployment's UID
	workers  = 16
)

type queue = workqueue.TypedRateLimitingInterface[workload.ID]

// watch connects every kind of change to the workloads that it concerns.
func (r *reconciler) watch(ctx context.Context, mgr manager.Manager) error {
	build := builder.TypedControllerManagedBy[workload.ID](mgr).Named("rotator").
		WithOptions(controller.TypedOptions[workload.ID]{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[workload.ID](50*time.Millisecond, time.Minute),
		}).
		WatchesRawSource(startSource{r})

	indexer := mgr.GetFieldIndexer()
	err := indexer.IndexField(ctx, replicaSetMetadata(), byOwner, func(object client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
	for _, kind := range workload.Kinds {
		object, _ := kind.Empty()
		err = errors.Join(err, indexer.IndexField(ctx, object, byObject, r.objectsOf))
		build.Watches(object, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []workload.ID {
			return []workload.ID{workload.Of(object).ID}
		}))
	}
	if !r.options.NamespaceSelector.Empty() {
		build.Watches(namespaceMetadata(), handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, namespace client.Object) []workload.ID {
			return r.usersOf(ctx, namespace.GetName(), digest.KeySecret)
		}))
	}
	return errors.Join(err, build.Complete(r))
}

// objectsOf is the reverse index. Every managed workload depends on the digest
// key's Secret, so that Secret's users are all those of a namespace.
func (r *reconciler) objectsOf(object client.Object) []string {
	w := workload.Of(object)
	wishes, managed := r.policyOf(w)
	if !managed {
		return nil
	}
	objects := []string{digest.KeySecret.String()}
	for _, use := range consumers.Uses(&w.Template.Spec) {
		source, _ := snapshot.SourceOf(use.Ref().Object())
		objects = append(objects, source.String())
	}
	for _, ref := range wishes.Named() {
		objects = append(objects, ref.String())
	}
	return objects
}

func (r *reconciler) usersOf(ctx context.Context, namespace string, object consumers.Ref) []workload.ID {
	// Reading the cache fails only once the controller is stopping.
	users, _ := workload.List(ctx, r.cache, client.InNamespace(namespace), client.MatchingFields{byObject: object.String()}, client.UnsafeDisableDeepCopy)
	ids := make([]workload.ID, len(users))
	for i, user := range users {
		ids[i] = user.ID
	}
	return ids
}

// startSource runs when this replica becomes the leader, and holds the workers back until it is ready.
type startSource struct{ *reconciler }

var _ source.TypedSyncingSource[workload.ID] = startSource{}

func (s startSource) Start(ctx context.Context, q queue) error {
	s.rollouts.wake = q.Add
	s.evictions.wake = q.Add
	return s.sources.onChange(func(namespace string, object consumers.Ref) {
		source, _ := snapshot.SourceOf(object)
		anyOfItsKind := consumers.Ref{Kind: object.Kind} // where workloads with a pattern are indexed
		for _, ref := range []consumers.Ref{source, anyOfItsKind} {
			for _, id := range s.usersOf(ctx, namespace, ref) {
				q.Add(id)
			}
		}
	})
}

// WaitForSync also counts the rollouts that an earlier leader left in flight.
func (s startSource) WaitForSync(ctx context.Context) error {
	if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return s.sources.ready() == nil, nil
	}); err != nil {
		return errors.Join(s.sources.ready(), err)
	}
	all, err := workload.List(ctx, s.cache, client.UnsafeDisableDeepCopy)
	for _, w := range all {
		if inFlight(w.Record()) {
			s.rollouts.adopt(w.ID)
		}
	}
	return err
}
