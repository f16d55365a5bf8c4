package kube

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"rotator/internal/wait"
)

// relistAfter is short because API servers are replaced all the time here. An
// informer would back off for up to half a minute, and hold whole objects while it lists.
const relistAfter = time.Second

// Sync implements Cluster. After a failure the cache keeps following as it did.
func (c *Client) Sync(ctx context.Context) error {
	nodes := feed[*corev1.Node, *corev1.NodeList, Node]{
		list: c.typed.CoreV1().Nodes().List, watch: c.watching.CoreV1().Nodes().Watch,
		trim: TrimNode, replace: c.ReplaceNodes, put: c.PutNode, remove: c.RemoveNode,
	}
	pods := feed[*corev1.Pod, *corev1.PodList, Pod]{
		list: c.typed.CoreV1().Pods("").List, watch: c.watching.CoreV1().Pods("").Watch,
		trim: TrimPod, replace: c.ReplacePods, put: c.PutPod, remove: c.RemovePod,
	}
	// Nodes come second, so that each listed pod's Node is known.
	allPods, podsVersion, err := pods.read(ctx)
	if err != nil {
		return err
	}
	allNodes, nodesVersion, err := nodes.read(ctx)
	if err != nil {
		return err
	}
	c.stopFollowing()
	c.ReplaceNodes(allNodes)
	c.ReplacePods(allPods)

	following, stop := context.WithCancel(c.lifetime)
	var running sync.WaitGroup
	running.Go(func() { nodes.follow(following, nodesVersion) })
	running.Go(func() { pods.follow(following, podsVersion) })
	c.stopFollowing = func() {
		stop()
		running.Wait()
	}
	return nil
}

// feed keeps one kind of object in the index, trimmed from O to T.
type feed[O, L runtime.Object, T Node | Pod] struct {
	list    func(context.Context, metav1.ListOptions) (L, error)
	watch   cache.WatchFuncWithContext
	trim    func(O) T
	replace func([]T)
	put     func(T)
	remove  func(T)
}

func (f feed[O, L, T]) read(ctx context.Context) (items []T, version string, err error) {
	version, err = each(ctx, f.list, metav1.ListOptions{}, func(object O) { items = append(items, f.trim(object)) })
	return items, version, err
}

func (f feed[O, L, T]) follow(ctx context.Context, version string) {
	f.apply(ctx, version)
	for wait.Sleep(ctx, relistAfter) == nil {
		items, version, err := f.read(ctx)
		if err != nil {
			continue // whatever waits for a change reports an API that is away
		}
		f.replace(items)
		f.apply(ctx, version)
	}
}

// apply returns when the watch cannot go on from where it is.
func (f feed[O, L, T]) apply(ctx context.Context, version string) {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: f.watch})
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
			f.remove(f.trim(object))
		case event.Type != watch.Bookmark:
			f.put(f.trim(object))
		}
	}
}
