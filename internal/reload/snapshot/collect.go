package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/kinds"
	"rotator/internal/reload/digest"
)

const pageSize = 100

// holders are the kinds that can name a copy. Each is listed before those that it
// creates, so a name that is handed down during a sweep is seen in one or the other.
var holders = []schema.GroupVersionKind{
	kinds.Deployment.InAPI(), kinds.StatefulSet.InAPI(), kinds.DaemonSet.InAPI(), kinds.CronJob.InAPI(), kinds.Job.InAPI(), kinds.ReplicaSet.InAPI(),
	appsv1.SchemeGroupVersion.WithKind("ControllerRevision"), corev1.SchemeGroupVersion.WithKind("Pod"),
}

// Stored is a copy that exists.
type Stored struct {
	consumers.Ref
	UID types.UID
}

// Collector deletes the copies that two sweeps in a row found unused. One
// would not do: a copy is made before the template that names it is written.
type Collector struct {
	API    client.Client
	unused map[types.UID]bool
}

// Sweep looks at these copies, by namespace, and returns how many it deleted.
func (c *Collector) Sweep(ctx context.Context, copies map[string][]Stored) (deleted int, failures error) {
	unusedBefore := c.unused
	c.unused = map[types.UID]bool{}
	for namespace, stored := range copies {
		named, err := c.namedSuffixes(ctx, namespace)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		unused, doomed := judge(stored, named, unusedBefore)
		for _, one := range unused {
			c.unused[one.UID] = true
		}
		for _, one := range doomed {
			object := digest.Empty(one.Kind)
			object.SetNamespace(namespace)
			object.SetName(one.Name)
			err := c.API.Delete(ctx, object, client.Preconditions{UID: &one.UID})
			if err == nil {
				deleted++
			}
			failures = errors.Join(failures, client.IgnoreNotFound(err))
		}
	}
	return deleted, failures
}

// judge returns the copies whose suffix nothing names, and those of them that were unused before too.
// An object with only a copy's label is not rotator's to delete.
func judge(stored []Stored, namedSuffixes map[string]bool, unusedBefore map[types.UID]bool) (unused, doomed []Stored) {
	unused = slices.DeleteFunc(slices.Clone(stored), func(one Stored) bool {
		source, isCopy := SourceOf(one.Ref)
		return !isCopy || namedSuffixes[strings.TrimPrefix(one.Name, source.Name)]
	})
	return unused, slices.DeleteFunc(slices.Clone(unused), func(one Stored) bool { return !unusedBefore[one.UID] })
}

// namedSuffixes searches the holders' whole text, as the API server has it now,
// so that no field which can name a copy is overlooked.
func (c *Collector) namedSuffixes(ctx context.Context, namespace string) (map[string]bool, error) {
	named := map[string]bool{}
	for _, kind := range holders {
		pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page := &unstructured.UnstructuredList{}
			page.SetGroupVersionKind(kinds.ListOf(kind))
			return page, c.API.List(ctx, page, client.InNamespace(namespace), client.Limit(options.Limit), client.Continue(options.Continue))
		}}
		if err := pages.EachListItem(ctx, metav1.ListOptions{}, func(holder runtime.Object) error {
			text, err := json.Marshal(holder)
			for _, suffix := range suffixPattern.FindAll(text, -1) {
				named[string(suffix)] = true
			}
			return err
		}); err != nil {
			return nil, fmt.Errorf("cannot tell which copies the namespace %s uses: %w", namespace, err)
		}
	}
	return named, nil
}
