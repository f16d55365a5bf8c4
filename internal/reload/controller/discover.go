package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload/custom"
	"rotator/internal/reload/post"
	"rotator/internal/reload/workload"
	"rotator/internal/wait"
)

// How often to look for a kind that is not served, or may not be read.
const (
	seekWanted   = 10 * time.Second
	seekUnwanted = 10 * time.Minute // it is watched only to warn of annotations that do nothing
)

// found are the kinds that the cache holds.
type found struct {
	hasClasses atomic.Bool

	mutex sync.Mutex
	kinds []kinds.Kind
}

func (f *found) list() []kinds.Kind {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.kinds
}

func (f *found) add(kind kinds.Kind) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.kinds = append(slices.Clone(f.kinds), kind)
}

// sought is something that a cluster may lack.
type sought struct {
	name   string
	wanted bool
	lists  []client.ObjectList
	watch  func(context.Context) error
}

// discover watches each optional kind as soon as it can. The workers wait for one try at the wanted ones.
func (l *leader) discover(ctx context.Context) {
	var all []sought
	for _, kind := range workload.Optional {
		if _, list := kind.Empty(); !slices.Contains(l.options.IgnoreKinds, kind) {
			all = append(all, sought{kind.Plural(), l.options.actsOn(kind), []client.ObjectList{list}, func(ctx context.Context) error {
				return l.watchOptional(ctx, kind)
			}})
		}
	}
	if l.options.Defaults.CSI {
		all = append(all, sought{consumers.ProviderClass.Plural(), true, []client.ObjectList{
			&custom.List[custom.ProviderClass, *custom.ProviderClass]{}, &custom.List[custom.Mount, *custom.Mount]{},
		}, l.watchClasses})
	}
	var firstTries sync.WaitGroup
	for _, s := range all {
		tried := func() {}
		if s.wanted {
			firstTries.Add(1)
			tried = sync.OnceFunc(firstTries.Done)
		}
		go l.seek(ctx, s, tried)
	}
	firstTries.Wait()
	close(l.ready)
}

func (l *leader) seek(ctx context.Context, s sought, tried func()) {
	defer tried()
	log, told := logOf(ctx).With("kind", s.name), ""
	for {
		err := l.mayWatch(ctx, s.lists)
		if err == nil {
			if err := s.watch(ctx); err != nil && ctx.Err() == nil {
				log.Error("cannot watch", "error", err)
			}
			return
		}
		tried()
		absent := meta.IsNoMatchError(err) || apierrors.IsNotFound(err)
		switch {
		case !s.wanted || err.Error() == told:
		case absent:
			log.Info("the cluster does not serve this kind, so it is looked for again now and then")
		default:
			log.Error("cannot watch, so changes are not delivered to this kind yet", "error", err)
		}
		told = err.Error()
		pause := seekWanted
		if !s.wanted && (absent || apierrors.IsForbidden(err)) {
			pause = seekUnwanted
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// mayWatch tries it first, since an informer that is refused would hold up the whole cache.
func (l *leader) mayWatch(ctx context.Context, lists []client.ObjectList) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, namespace := range l.options.watchedNamespaces() {
		for _, empty := range lists {
			list := empty.DeepCopyObject().(client.ObjectList)
			if err := l.api.List(ctx, list, client.InNamespace(namespace), client.Limit(1)); err != nil {
				return err
			}
			fromNow := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
			watch, err := l.api.Watch(ctx, list, fromNow)
			if err != nil {
				return err
			}
			watch.Stop()
		}
	}
	return nil
}

func (l *leader) watchOptional(ctx context.Context, kind kinds.Kind) error {
	object, _ := kind.Empty()
	if _, err := l.cache.GetInformer(ctx, object); err != nil { // it waits for the first list
		return err
	}
	if err := l.cache.IndexField(ctx, object, byObject, l.objectsOf); err != nil {
		return err
	}
	l.found.add(kind)
	return l.watchKind(ctx, kind)
}

func (l *leader) watchClasses(ctx context.Context) error {
	err := l.cache.IndexField(ctx, &custom.Mount{}, byClass, func(mount client.Object) []string {
		return []string{mount.(*custom.Mount).Status.Class}
	})
	_, mountsErr := l.cache.GetInformer(ctx, &custom.Mount{})
	_, classesErr := l.cache.GetInformer(ctx, &custom.ProviderClass{})
	if err := errors.Join(err, mountsErr, classesErr); err != nil {
		return err
	}
	l.found.hasClasses.Store(true)
	wake := func(namespace, class string) {
		l.wakeUsers(ctx, namespace, consumers.Ref{Kind: consumers.ProviderClass, Name: class})
	}
	return errors.Join(
		l.handle(ctx, &custom.ProviderClass{}, func(_, class client.Object) { wake(class.GetNamespace(), class.GetName()) }),
		l.handle(ctx, &custom.Mount{}, func(before, after client.Object) {
			mount := after.(*custom.Mount)
			wake(mount.Namespace, mount.Status.Class)
			rotated := before != nil && !slices.Equal(before.(*custom.Mount).Status.Objects, mount.Status.Objects)
			if rotated && l.options.Webhook != nil && l.namespaceInScope(ctx, mount.Namespace) {
				l.options.Webhook.Add(post.Change(string(consumers.ProviderClass), mount.Namespace, mount.Status.Class))
			}
		}),
	)
}
