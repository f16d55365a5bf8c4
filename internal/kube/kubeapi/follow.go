package kubeapi

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

// relistAfter is short because API servers are replaced all the time here. An
// informer would back off for up to half a minute, and hold whole objects while it lists.
const relistAfter = time.Second

// Sync implements kube.Cluster. After a failure the cache keeps following as it did.
func (c *Client) Sync(ctx context.Context) error {
	var listings []listing
	for _, source := range c.sources() {
		listed, err := source.list(ctx)
		if err != nil {
			return err
		}
		listings = append(listings, listed)
	}
	c.stopFollowing()
	following, stop := context.WithCancel(c.lifetime)
	var running sync.WaitGroup
	for _, listed := range slices.Backward(listings) {
		listed.store()
		running.Go(func() { listed.follow(following) })
	}
	c.stopFollowing = func() {
		stop()
		running.Wait()
	}
	return nil
}

// sources puts pods first, so that each listed pod's Node and controller are known.
func (c *Client) sources() []source {
	core, apps, timeless := c.typed.CoreV1(), c.typed.AppsV1(), c.watching
	// A Deployment speaks for its ReplicaSets.
	replicaSets := feedOf(apps.ReplicaSets("").List, timeless.AppsV1().ReplicaSets("").Watch, trimReplicaSet, c.ControllerSink(kube.ReplicaSet))
	replicaSets.selector = "!" + appsv1.DefaultDeploymentUniqueLabelKey
	return []source{
		feedOf(core.Pods("").List, timeless.CoreV1().Pods("").Watch, TrimPod, kube.Sink[kube.Pod]{Replace: c.ReplacePods, Put: c.PutPod, Remove: c.RemovePod}),
		feedOf(core.Nodes().List, timeless.CoreV1().Nodes().Watch, TrimNode, kube.Sink[kube.Node]{Replace: c.ReplaceNodes, Put: c.PutNode, Remove: c.RemoveNode}),
		replicaSets,
		feedOf(apps.Deployments("").List, timeless.AppsV1().Deployments("").Watch, trimDeployment, c.ControllerSink(kube.Deployment)),
		feedOf(apps.StatefulSets("").List, timeless.AppsV1().StatefulSets("").Watch, trimStatefulSet, c.ControllerSink(kube.StatefulSet)),
		feedOf(apps.DaemonSets("").List, timeless.AppsV1().DaemonSets("").Watch, trimDaemonSet, c.ControllerSink(kube.DaemonSet)),
		feedOf(c.typed.PolicyV1().PodDisruptionBudgets("").List, timeless.PolicyV1().PodDisruptionBudgets("").Watch, trimBudget, c.BudgetSink()),
		feedOf(core.Services("").List, timeless.CoreV1().Services("").Watch, trimService, c.ServiceSink()),
		feedOf(c.typed.StorageV1().VolumeAttachments().List, timeless.StorageV1().VolumeAttachments().Watch, trimAttachment, c.AttachmentSink()),
	}
}

// source is a feed of any kind.
type source interface {
	list(ctx context.Context) (listing, error)
}

// listing is a list that has yet to enter the cache, and the way to follow on from it.
type listing struct {
	store  func()
	follow func(context.Context)
}

// feed keeps one kind of object in the index, trimmed from O to T.
type feed[O, L runtime.Object, T kube.Cached] struct {
	page     func(context.Context, metav1.ListOptions) (L, error)
	watch    cache.WatchFuncWithContext
	selector string
	trim     func(O) T
	to       kube.Sink[T]
}

func feedOf[O, L runtime.Object, T kube.Cached](page func(context.Context, metav1.ListOptions) (L, error), watch cache.WatchFuncWithContext, trim func(O) T, to kube.Sink[T]) feed[O, L, T] {
	return feed[O, L, T]{page: page, watch: watch, trim: trim, to: to}
}

func (f feed[O, L, T]) list(ctx context.Context) (listing, error) {
	items, version, err := f.read(ctx)
	return listing{func() { f.to.Replace(items); items = nil }, func(ctx context.Context) { f.follow(ctx, version) }}, err
}

func (f feed[O, L, T]) read(ctx context.Context) (items []T, version string, err error) {
	version, err = each(ctx, f.page, metav1.ListOptions{LabelSelector: f.selector}, func(object O) { items = append(items, f.trim(object)) })
	return items, version, err
}

func (f feed[O, L, T]) follow(ctx context.Context, version string) {
	f.apply(ctx, version)
	for wait.Sleep(ctx, relistAfter) == nil {
		items, version, err := f.read(ctx)
		if err != nil {
			continue // whatever waits for a change reports an API that is away
		}
		f.to.Replace(items)
		f.apply(ctx, version)
	}
}

// apply returns when the watch cannot go on from where it is.
func (f feed[O, L, T]) apply(ctx context.Context, version string) {
	selected := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.LabelSelector = f.selector
		return f.watch(ctx, options)
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: selected})
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, expected := event.Object.(O)
		switch {
		case !expected:
			return
		case event.Type == watch.Deleted:
			f.to.Remove(f.trim(object))
		case event.Type != watch.Bookmark:
			f.to.Put(f.trim(object))
		}
	}
}
