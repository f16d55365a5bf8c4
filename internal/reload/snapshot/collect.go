package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
)

const pageSize = 100

// holders are the kinds that can name a copy. Each is listed before those that it
// creates, so a name that is handed down during a sweep is seen in one or the other.
var holders = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "DeploymentList"},
	{Group: "apps", Version: "v1", Kind: "StatefulSetList"},
	{Group: "apps", Version: "v1", Kind: "DaemonSetList"},
	{Group: "batch", Version: "v1", Kind: "CronJobList"},
	{Group: "batch", Version: "v1", Kind: "JobList"},
	{Group: "apps", Version: "v1", Kind: "ReplicaSetList"},
	{Group: "apps", Version: "v1", Kind: "ControllerRevisionList"},
	{Version: "v1", Kind: "PodList"},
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
		for _, one := range stored {
			source, isCopy := SourceOf(one.Ref)
			if !isCopy || named[strings.TrimPrefix(one.Name, source.Name)] {
				continue
			}
			c.unused[one.UID] = true
			if !unusedBefore[one.UID] {
				continue
			}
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

// namedSuffixes searches the holders' whole text, as the API server has it now,
// so that no field which can name a copy is overlooked.
func (c *Collector) namedSuffixes(ctx context.Context, namespace string) (map[string]bool, error) {
	named := map[string]bool{}
	for _, kind := range holders {
		next := ""
		for {
			page := &unstructured.UnstructuredList{}
			page.SetGroupVersionKind(kind)
			if err := c.API.List(ctx, page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
				return nil, fmt.Errorf("cannot tell which copies the namespace %s uses: %w", namespace, err)
			}
			text, err := page.MarshalJSON()
			if err != nil {
				return nil, err
			}
			for _, suffix := range suffixPattern.FindAll(text, -1) {
				named[string(suffix)] = true
			}
			next = page.GetContinue()
			if next == "" {
				break
			}
		}
	}
	return named, nil
}
