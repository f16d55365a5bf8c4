// Package follow keeps trying and keeps watching, at a short fixed pace.
// client-go's informers back off for up to 30 s, which would dominate a lab whose masters come and go.
package follow

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Pace is the usual wait between two tries.
const Pace = 500 * time.Millisecond

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Retry calls try until it succeeds. If ctx ends first, it returns the last error.
func Retry(ctx context.Context, pace time.Duration, try func() error) error {
	for {
		if err := try(); err == nil || !Sleep(ctx, pace) {
			return err
		}
	}
}

// CheckOK makes one request, which must get 200 within a few seconds.
func CheckOK(ctx context.Context, transport http.RoundTripper, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: transport, Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}

// Source is a typed client for one kind of object.
type Source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Objects calls changed for each state of the objects that match, and gone when one is deleted, until ctx ends.
func Objects[Object metav1.Object, List runtime.Object](ctx context.Context, source Source[List], fieldSelector string, changed func(Object), gone func(types.UID)) {
	known := map[types.UID]bool{}
	listAndWatch := func() {
		options := metav1.ListOptions{FieldSelector: fieldSelector}
		list, err := source.List(ctx, options)
		if err != nil {
			return
		}
		known = relayList(list, known, changed, gone)
		options.ResourceVersion, _ = meta.NewAccessor().ResourceVersion(list)
		if watcher, err := source.Watch(ctx, options); err == nil {
			relayWatch(watcher, known, changed, gone)
		}
	}
	listAndWatch()
	for Sleep(ctx, Pace) {
		listAndWatch()
	}
}

// relayList returns the listed objects. A known one that is not among them went while nobody watched.
func relayList[Object metav1.Object](list runtime.Object, known map[types.UID]bool, changed func(Object), gone func(types.UID)) map[types.UID]bool {
	listed := map[types.UID]bool{}
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(Object)
		listed[object.GetUID()] = true
		changed(object)
		return nil
	})
	for uid := range known {
		if !listed[uid] {
			gone(uid)
		}
	}
	return listed
}

// relayWatch keeps known up to date until the watch ends.
func relayWatch[Object metav1.Object](watcher watch.Interface, known map[types.UID]bool, changed func(Object), gone func(types.UID)) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(Object)
		if !ok {
			return // an error's Status, such as for a resource version that is too old
		}
		known[object.GetUID()] = true
		changed(object)
		if event.Type == watch.Deleted {
			delete(known, object.GetUID())
			gone(object.GetUID())
		}
	}
}
