package controller

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

const (
	byObject = "object" // indexes workloads by the objects that matter to them
	byOwner  = "owner"  // indexes ReplicaSets by their Deployment's UID
	byClass  = "class"  // indexes the CSI driver's mounts by their SecretProviderClass
	workers  = 16
)

type queue = workqueue.TypedRateLimitingInterface[workload.ID]

// watch connects every kind of change to the workloads that it concerns.
func (r *reconciler) watch(ctx context.Context, mgr manager.Manager) error {
	build := builder.TypedControllerManagedBy[workload.ID](mgr).Named("rotator").
		WithOptions(controller.TypedOptions[workload.ID]{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[workload.ID](firstPause, maxPause),
		}).
		WatchesRawSource(&leader{reconciler: r})

	err := r.cache.IndexField(ctx, replicaSetMetadata(), byOwner, func(object client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
	// Indexing them now has a standby fill its cache too.
	for _, kind := range workload.Kinds {
		object, _ := kind.Empty()
		err = errors.Join(err, r.cache.IndexField(ctx, object, byObject, r.objectsOf))
	}
	if !r.options.NamespaceSelector.Empty() {
		build.Watches(namespaceMetadata(), handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, namespace client.Object) []workload.ID {
			return r.find(ctx, client.InNamespace(namespace.GetName()))
		}))
	}
	return errors.Join(err, build.Complete(r))
}

// objectsOf is the reverse index. Every managed workload depends on the digest key's Secret.
func (r *reconciler) objectsOf(object client.Object) []string {
	w := workload.Of(object)
	wishes, managed := r.policyOf(w)
	if !managed {
		return nil
	}
	objects := []string{digest.KeySecret.String()}
	for _, use := range append(consumers.Uses(&w.Template.Spec), consumers.Classes(&w.Template.Spec)...) {
		source, _ := snapshot.SourceOf(use.Ref().Object())
		objects = append(objects, source.String())
	}
	for _, ref := range wishes.Named() {
		objects = append(objects, ref.String())
	}
	return objects
}

func (r *reconciler) find(ctx context.Context, options ...client.ListOption) []workload.ID {
	// Reading the cache fails only once the controller is stopping.
	found, _ := workload.ListKinds(ctx, r.cache, r.found.list(), append(options, client.UnsafeDisableDeepCopy)...)
	ids := make([]workload.ID, len(found))
	for i, w := range found {
		ids[i] = w.ID
	}
	return ids
}

// leader runs when this replica becomes the leader, and holds the workers back until it is ready.
type leader struct {
	*reconciler
	queue queue
	ready chan struct{} // closed once the kinds that the cluster has now are watched
}

var _ source.TypedSyncingSource[workload.ID] = &leader{}

func (l *leader) String() string { return "workloads and what they use" }

func (l *leader) Start(ctx context.Context, q queue) error {
	ctx = log.IntoContext(ctx, log.Log)
	l.queue, l.ready = q, make(chan struct{})
	l.rollouts.wake, l.evictions.wake, l.canaries.wake = q.Add, q.Add, q.Add
	for _, kind := range workload.Kinds {
		if err := l.watchKind(ctx, kind); err != nil {
			return err
		}
	}
	go l.discover(ctx)
	return l.sources.onChange(func(c change) { l.changed(ctx, c) })
}

func (l *leader) WaitForSync(ctx context.Context) error {
	if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return l.sources.ready() == nil, nil
	}); err != nil {
		return errors.Join(l.sources.ready(), err)
	}
	select {
	case <-l.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watchKind first takes over the rollouts and trials that an earlier leader left in flight.
func (l *leader) watchKind(ctx context.Context, kind kinds.Kind) error {
	all, err := workload.ListKinds(ctx, l.cache, []kinds.Kind{kind}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	for _, w := range all {
		stored := record.Decode(w.Record())
		if inFlight(stored) {
			l.rollouts.adopt(w.ID)
		}
		l.canaries.set(w.ID, trialOf(w.ID, stored.Canary, stored.Delivery))
	}
	object, _ := kind.Empty()
	return l.handle(ctx, object, func(before, after client.Object) {
		w := workload.Of(after)
		if before != nil && before.GetGeneration() != after.GetGeneration() {
			l.noteEdit(workload.Of(before), w)
		}
		l.queue.Add(w.ID)
	})
}

func (l *leader) noteEdit(before, after workload.Workload) {
	if manifest := snapshot.Split(after.Template).Manifest(); manifest != snapshot.Split(before.Template).Manifest() {
		l.memories.noteEdit(after.ID, reload.Edit{Manifest: manifest, Version: after.Object.GetResourceVersion(), Seen: time.Now()})
	}
}

// handle calls back for each object of a kind that comes, changes or goes. Before is nil unless it has changed.
func (l *leader) handle(ctx context.Context, kind client.Object, seen func(before, after client.Object)) error {
	informer, err := l.cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { seen(nil, item.(client.Object)) },
		UpdateFunc: func(before, after any) { seen(before.(client.Object), after.(client.Object)) },
		DeleteFunc: func(item any) { seen(nil, lastState(item).(client.Object)) },
	})
	return err
}
