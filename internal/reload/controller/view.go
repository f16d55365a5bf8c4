package controller

import (
	"cmp"
	"context"
	"strings"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/custom"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/snapshot"
)

// view is the digest.Objects of one namespace, for one turn. It reads each object once,
// so that what the turn records is what it judged.
type view struct {
	*reconciler
	ctx       context.Context
	namespace string
	live      *digest.Live
	read      map[consumers.Ref]*digest.Object
}

func (r *reconciler) view(ctx context.Context, namespace string, live *digest.Live) view {
	return view{r, ctx, namespace, live, map[consumers.Ref]*digest.Object{}}
}

func (v view) Get(ref consumers.Ref) *digest.Object {
	if _, known := v.read[ref]; !known {
		v.read[ref] = v.fetch(ref)
	}
	return v.read[ref]
}

func (v view) fetch(ref consumers.Ref) *digest.Object {
	if ref.Kind == consumers.ProviderClass {
		return v.class(ref.Name)
	}
	namespace := cmp.Or(ref.Namespace, v.namespace)
	indexer := v.sources.indexer(ref.Kind, namespace)
	if indexer == nil {
		return nil
	}
	if item, found, _ := indexer.GetByKey(namespace + "/" + ref.Name); found {
		return item.(*digest.Object)
	}
	// A copy may be too new for the cache, and must not be taken for lost.
	if _, isCopy := snapshot.SourceOf(ref); isCopy {
		return v.live.Get(ref)
	}
	return nil
}

// class is nil if the cache cannot be read, which changes no record.
func (v view) class(name string) *digest.Object {
	var class custom.ProviderClass
	var mounts custom.List[custom.Mount, *custom.Mount]
	if !v.found.hasClasses.Load() || v.cache.List(v.ctx, &mounts, client.InNamespace(v.namespace), client.MatchingFields{byClass: name}) != nil {
		return nil
	}
	if v.cache.Get(v.ctx, client.ObjectKey{Namespace: v.namespace, Name: name}, &class) != nil && len(mounts.Items) == 0 {
		return nil
	}
	return v.sources.marks.OfClass(&class, mounts.Items)
}

func (v view) Names(kind consumers.Kind) (names []string) {
	if indexer := v.sources.indexer(kind, v.namespace); indexer != nil {
		keys, _ := indexer.IndexKeys(toolscache.NamespaceIndex, v.namespace)
		for _, key := range keys {
			names = append(names, strings.TrimPrefix(key, v.namespace+"/"))
		}
	}
	var classes custom.List[custom.ProviderClass, *custom.ProviderClass]
	if kind == consumers.ProviderClass && v.found.hasClasses.Load() && v.cache.List(v.ctx, &classes, client.InNamespace(v.namespace)) == nil {
		for _, class := range classes.Items {
			names = append(names, class.Name)
		}
	}
	return names
}
