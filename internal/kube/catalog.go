package kube

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// Controller is what a workload's controller aims at.
type Controller struct {
	Workload
	Replicas  int  // not for a DaemonSet
	InOrder   bool // it makes no pod while an earlier one is not ready
	NamesNode bool // its pods go to one node, past the scheduler and any cordon
	// The rest is for a DaemonSet.
	Critical  bool
	BelongsOn func(Node) bool
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Ref
	Selector     labels.Selector
	Closed       bool // it allows no eviction of a ready pod now
	KeepsUnready bool // nor of one that runs and is not ready
}

// Service is a Service with a selector.
type Service struct {
	Ref
	Selector labels.Selector
	ByNodes  bool // traffic from outside reaches it by way of nodes
	Local    bool // and only of those that run one of its pods
}

// Selects reports whether a pod is behind a Service.
func (s Service) Selects(pod Pod) bool {
	return pod.Namespace == s.Namespace && s.Selector.Matches(pod.Labels)
}

// Attachment is a VolumeAttachment.
type Attachment struct{ Name, Node string }

// Catalog holds what says how Nodes and pods should be. Its zero value is empty.
type Catalog struct {
	deployments, statefulSets, replicaSets, daemonSets shelf[Controller]

	budgets     shelf[Budget]
	services    shelf[Service]
	attachments shelf[Attachment]
}

func (c *Catalog) controllers(kind string) *shelf[Controller] {
	switch kind {
	case Deployment:
		return &c.deployments
	case StatefulSet:
		return &c.statefulSets
	case ReplicaSet:
		return &c.replicaSets
	case DaemonSet:
		return &c.daemonSets
	}
	return nil
}

// Cached is what an Index holds.
type Cached interface {
	Node | Pod | Controller | Budget | Service | Attachment
}

// Sink takes the lists and the changes of one kind of object.
type Sink[T Cached] struct {
	Replace     func([]T)
	Put, Remove func(T)
}

// ControllerSink is for one of the kinds that the catalog holds.
func (c *Catalog) ControllerSink(kind string) Sink[Controller] { return c.controllers(kind).sink() }

// BudgetSink is for PodDisruptionBudgets.
func (c *Catalog) BudgetSink() Sink[Budget] { return c.budgets.sink() }

// ServiceSink is for Services.
func (c *Catalog) ServiceSink() Sink[Service] { return c.services.sink() }

// AttachmentSink is for VolumeAttachments.
func (c *Catalog) AttachmentSink() Sink[Attachment] { return c.attachments.sink() }

// PutController adds or updates a controller of a kind that the catalog holds.
func (c *Catalog) PutController(controller Controller) {
	if kind := c.controllers(controller.Kind); kind != nil {
		kind.put(controller)
	}
}

// RemoveController is for one that was deleted.
func (c *Catalog) RemoveController(controller Controller) {
	if shelf := c.controllers(controller.Kind); shelf != nil {
		shelf.remove(controller)
	}
}

// PutBudget adds or updates a budget.
func (c *Catalog) PutBudget(budget Budget) { c.budgets.put(budget) }

// PutService adds or updates a Service.
func (c *Catalog) PutService(service Service) { c.services.put(service) }

// Controller implements Cache. That of a kind which the catalog does not hold is never found.
func (c *Catalog) Controller(workload Workload) (Controller, bool) {
	kind := c.controllers(workload.Kind)
	if kind == nil {
		return Controller{}, false
	}
	return kind.get(workload.Ref)
}

// DaemonSets implements Cache.
func (c *Catalog) DaemonSets() []Controller { return c.daemonSets.in(bucket{}) }

// Services implements Cache.
func (c *Catalog) Services() []Service { return c.services.in(byNodes) }

// Attached implements Cache. A Node stops reporting a volume before it is detached, and an old plugin's has no VolumeAttachment.
func (c *Catalog) Attached(node Node) int {
	return max(node.Volumes, len(c.attachments.in(bucket{value: node.Name})))
}

// BudgetsOf implements Cache.
func (c *Catalog) BudgetsOf(pod Pod) []Budget {
	found := c.budgets.in(bucket{namespace: pod.Namespace})
	for label, value := range pod.Labels {
		found = append(found, c.budgets.in(bucket{pod.Namespace, label, value})...)
	}
	found = slices.DeleteFunc(found, func(budget Budget) bool { return !budget.Selector.Matches(pod.Labels) })
	slices.SortFunc(found, byKey)
	return found
}

// bucket narrows a search of a shelf.
type bucket struct{ namespace, label, value string }

var byNodes = bucket{value: "by nodes"}

func (c Controller) key() Ref       { return c.Ref }
func (c Controller) bucket() bucket { return bucket{} }
func (a Attachment) key() Ref       { return Ref{Name: a.Name} }
func (a Attachment) bucket() bucket { return bucket{value: a.Node} }
func (s Service) key() Ref          { return s.Ref }
func (b Budget) key() Ref           { return b.Ref }

func (s Service) bucket() bucket {
	if s.ByNodes {
		return byNodes
	}
	return bucket{}
}

// bucket is one label that every pod of the budget has, so that a pod need not be tried against all budgets.
func (b Budget) bucket() bucket {
	requirements, _ := b.Selector.Requirements() // a selector that matches nothing has none
	for _, requirement := range requirements {
		if value, exact := b.Selector.RequiresExactMatch(requirement.Key()); exact {
			return bucket{b.Namespace, requirement.Key(), value}
		}
	}
	return bucket{namespace: b.Namespace}
}

type shelved interface {
	Controller | Budget | Service | Attachment
	key() Ref
	bucket() bucket
}

func byKey[T shelved](a, b T) int {
	return cmp.Or(cmp.Compare(a.key().Namespace, b.key().Namespace), cmp.Compare(a.key().Name, b.key().Name))
}

// shelf holds the objects of one kind.
type shelf[T shelved] struct {
	mu       sync.RWMutex
	bucketOf map[Ref]bucket
	buckets  map[bucket]map[Ref]T
}

func (s *shelf[T]) sink() Sink[T] { return Sink[T]{Replace: s.replace, Put: s.put, Remove: s.remove} }

func (s *shelf[T]) get(key Ref) (T, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	item, found := s.buckets[s.bucketOf[key]][key]
	return item, found
}

func (s *shelf[T]) in(b bucket) []T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.buckets[b]), byKey)
}

func (s *shelf[T]) replace(items []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bucketOf, s.buckets = nil, nil
	for _, item := range items {
		s.add(item)
	}
}

func (s *shelf[T]) put(item T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(item.key())
	s.add(item)
}

func (s *shelf[T]) remove(item T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(item.key())
}

func (s *shelf[T]) add(item T) {
	if s.buckets == nil {
		s.bucketOf, s.buckets = map[Ref]bucket{}, map[bucket]map[Ref]T{}
	}
	b := item.bucket()
	if s.buckets[b] == nil {
		s.buckets[b] = map[Ref]T{}
	}
	s.bucketOf[item.key()], s.buckets[b][item.key()] = b, item
}

func (s *shelf[T]) drop(key Ref) {
	b := s.bucketOf[key]
	delete(s.buckets[b], key)
	delete(s.bucketOf, key)
	if len(s.buckets[b]) == 0 {
		delete(s.buckets, b)
	}
}
