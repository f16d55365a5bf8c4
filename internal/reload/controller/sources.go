package controller

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/snapshot"
)

// pageSize bounds how many objects' values are in memory at once.
const pageSize = 100

// sources is the cache of Secrets and ConfigMaps, as digests. Standby replicas fill it too.
type sources struct {
	informers map[informerKey]toolscache.SharedIndexInformer
}

type informerKey struct {
	kind      consumers.Kind
	namespace string // empty for all
}

func newSources(config *rest.Config, httpClient *http.Client, namespaces []string) (*sources, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	core, err := coreclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	s := &sources{informers: map[informerKey]toolscache.SharedIndexInformer{}}
	for _, namespace := range namespaces {
		for kind, selector := range map[consumers.Kind]fields.Selector{
			consumers.Secret:    fields.OneTermNotEqualSelector("type", "helm.sh/release.v1"),
			consumers.ConfigMap: fields.Everything(),
		} {
			watch := toolscache.NewListWatchFromClient(core.RESTClient(), string(kind)+"s", namespace, selector)
			watch.ListWithContextFunc = digestByPage(watch.ListWithContextFunc)
			indexers := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
			informer := toolscache.NewSharedIndexInformer(watch, digest.Empty(kind), 0, indexers)
			if err := informer.SetTransform(toDigest); err != nil {
				return nil, err
			}
			s.informers[informerKey{kind, namespace}] = informer
		}
	}
	return s, nil
}

func toDigest(item any) (any, error) {
	if _, done := item.(*digest.Object); done {
		return item, nil
	}
	return digest.Of(item.(client.Object)), nil
}

// digestByPage is for API servers that cannot stream a list. An informer's own
// list would hold every value at once before it transforms any.
func digestByPage(list toolscache.ListWithContextFunc) toolscache.ListWithContextFunc {
	return func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		all := &metainternal.List{}
		options := metav1.ListOptions{Limit: pageSize}
		for {
			page, err := list(ctx, options)
			if err != nil {
				return nil, err
			}
			if err := meta.EachListItem(page, func(item runtime.Object) error {
				all.Items = append(all.Items, digest.Of(item.(client.Object)))
				return nil
			}); err != nil {
				return nil, err
			}
			position := page.(metav1.ListInterface)
			all.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue()
			if options.Continue == "" {
				return all, nil
			}
		}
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

// onChange calls back when an object comes, goes, or differs in a way that a workload could notice.
func (s *sources) onChange(changed func(namespace string, object consumers.Ref)) error {
	for key, informer := range s.informers {
		report := func(item any) {
			if name, err := toolscache.DeletionHandlingObjectToName(item); err == nil {
				changed(name.Namespace, consumers.Ref{Kind: key.kind, Name: name.Name})
			}
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(item any, initial bool) {
				if !initial {
					report(item)
				}
			},
			UpdateFunc: func(before, after any) {
				if !before.(*digest.Object).Same(after.(*digest.Object)) {
					report(after)
				}
			},
			DeleteFunc: report,
		}); err != nil {
			return err
		}
	}
	return nil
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

// namespaceView is the digest.Objects of one namespace.
type namespaceView struct {
	namespace string
	indexers  map[consumers.Kind]toolscache.Indexer
	live      *digest.Live
}

func (s *sources) view(namespace string, live *digest.Live) namespaceView {
	view := namespaceView{namespace: namespace, indexers: map[consumers.Kind]toolscache.Indexer{}, live: live}
	for _, kind := range policy.Kinds {
		informer, scoped := s.informers[informerKey{kind, namespace}]
		if !scoped {
			informer = s.informers[informerKey{kind, metav1.NamespaceAll}]
		}
		view.indexers[kind] = informer.GetIndexer()
	}
	return view
}

func (v namespaceView) Get(ref consumers.Ref) *digest.Object {
	if item, found, _ := v.indexers[ref.Kind].GetByKey(v.namespace + "/" + ref.Name); found {
		return item.(*digest.Object)
	}
	// A copy may be too new for the cache, and must not be taken for lost.
	if _, isCopy := snapshot.SourceOf(ref); isCopy {
		return v.live.Get(ref)
	}
	return nil
}

func (v namespaceView) Names(kind consumers.Kind) []string {
	keys, _ := v.indexers[kind].IndexKeys(toolscache.NamespaceIndex, v.namespace)
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = strings.TrimPrefix(key, v.namespace+"/")
	}
	return names
}
