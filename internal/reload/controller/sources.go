package controller

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/snapshot"
)

// pageSize bounds how many objects' values are in memory at once.
const pageSize = 100

// sources is the cache of Secrets and ConfigMaps, as digests. Standby replicas fill it too.
type sources struct {
	marks     digest.Marks
	informers map[informerKey]toolscache.SharedIndexInformer
}

type informerKey struct {
	kind      consumers.Kind
	namespace string // empty for all
}

func newSources(config *rest.Config, httpClient *http.Client, options Options) (*sources, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	core, err := coreclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	namespaces := options.watchedNamespaces()
	if len(options.Namespaces) > 0 {
		namespaces = slices.Concat(namespaces, options.Defaults.CrossNamespace)
	}
	s := &sources{
		marks:     digest.Marks{Renamed: options.Defaults.Renamed, Selector: options.ObjectSelector},
		informers: map[informerKey]toolscache.SharedIndexInformer{},
	}
	for _, namespace := range namespaces {
		for kind, selector := range map[consumers.Kind]fields.Selector{
			consumers.Secret:    fields.OneTermNotEqualSelector("type", "helm.sh/release.v1"),
			consumers.ConfigMap: fields.Everything(),
		} {
			if !options.Defaults.Reads(kind) {
				continue
			}
			watch := toolscache.NewListWatchFromClient(core.RESTClient(), kind.Plural(), namespace, selector)
			watch.ListWithContextFunc = s.digestByPage(watch.ListWithContextFunc)
			indexers := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
			informer := toolscache.NewSharedIndexInformer(watch, digest.Empty(kind), 0, indexers)
			if err := informer.SetTransform(s.toDigest); err != nil {
				return nil, err
			}
			s.informers[informerKey{kind, namespace}] = informer
		}
	}
	return s, nil
}

func (s *sources) toDigest(item any) (any, error) {
	if _, done := item.(*digest.Object); done {
		return item, nil
	}
	return s.marks.Of(item.(client.Object)), nil
}

// digestByPage is for API servers that cannot stream a list. An informer's own
// list would hold every value at once before it transforms any.
func (s *sources) digestByPage(list toolscache.ListWithContextFunc) toolscache.ListWithContextFunc {
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if err != nil {
			return nil, err
		}
		position := page.(metav1.ListInterface)
		digests := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
		return digests, meta.EachListItem(page, func(item runtime.Object) error {
			digests.Items = append(digests.Items, s.marks.Of(item.(client.Object)))
			return nil
		})
	}}
	// The informer's options ask for any version, and an API server answers that from its cache in one piece.
	return func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		all, _, err := pages.List(ctx, metav1.ListOptions{})
		return all, err
	}
}

// Start implements manager.Runnable.
func (s *sources) Start(ctx context.Context) error {
	for _, informer := range s.informers {
		go informer.RunWithContext(ctx)
	}
	<-ctx.Done()
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (s *sources) NeedLeaderElection() bool { return false }

func (s *sources) ready() error {
	for _, informer := range s.informers {
		if !informer.HasSynced() {
			return errors.New("the Secrets and ConfigMaps have not all been read yet")
		}
	}
	return nil
}

// change is an object that has come, gone, or differs in a way that a workload could notice.
type change struct {
	kind          consumers.Kind
	before, after *digest.Object // one may be nil
	initial       bool           // it was there when this replica began to lead
}

func (s *sources) onChange(report func(change)) error {
	for key, informer := range s.informers {
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(item any, initial bool) {
				report(change{kind: key.kind, after: item.(*digest.Object), initial: initial})
			},
			UpdateFunc: func(before, after any) {
				if c := (change{kind: key.kind, before: before.(*digest.Object), after: after.(*digest.Object)}); !c.before.Same(c.after) {
					report(c)
				}
			},
			DeleteFunc: func(item any) { report(change{kind: key.kind, before: lastState(item).(*digest.Object)}) },
		}); err != nil {
			return err
		}
	}
	return nil
}

// lastState also covers a deletion that a watch missed.
func lastState(item any) any {
	if missed, is := item.(toolscache.DeletedFinalStateUnknown); is {
		return missed.Obj
	}
	return item
}

func (s *sources) copies() map[string][]snapshot.Stored {
	copies := map[string][]snapshot.Stored{}
	for key, informer := range s.informers {
		for _, item := range informer.GetStore().List() {
			if object := item.(*digest.Object); object.Copy {
				stored := snapshot.Stored{Ref: consumers.Ref{Kind: key.kind, Name: object.Name}, UID: object.UID}
				copies[object.Namespace] = append(copies[object.Namespace], stored)
			}
		}
	}
	return copies
}

// indexer is nil for what the install does not read.
func (s *sources) indexer(kind consumers.Kind, namespace string) toolscache.Indexer {
	for _, scope := range []string{namespace, metav1.NamespaceAll} {
		if informer, found := s.informers[informerKey{kind, scope}]; found {
			return informer.GetIndexer()
		}
	}
	return nil
}
