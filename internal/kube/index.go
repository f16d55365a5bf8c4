package kube

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Index holds Nodes and pods, and answers in a fixed order. Its zero value is empty.
type Index struct {
	Catalog

	mu          sync.RWMutex
	nodes       map[string]*Node
	byInstance  map[string][]*Node // a machine may register again under another name
	pods        map[string]*Pod    // by UID
	byNode      podSets[string]
	byNamespace podSets[string]
	byWorkload  podSets[Workload]
	serving     map[Workload]int
	daemons     map[placedDaemon]int // serving pods of DaemonSets
	evicted     map[string]bool      // by UID
	changed     chan struct{}
}

type placedDaemon struct {
	node string
	set  Workload
}

type podSets[K comparable] map[K]map[*Pod]struct{}

func (s podSets[K]) add(key K, pod *Pod) {
	if s[key] == nil {
		s[key] = map[*Pod]struct{}{}
	}
	s[key][pod] = struct{}{}
}

func (s podSets[K]) remove(key K, pod *Pod) {
	delete(s[key], pod)
	if len(s[key]) == 0 {
		delete(s, key)
	}
}

// ReplaceNodes makes these the only Nodes.
func (x *Index) ReplaceNodes(nodes []Node) {
	x.edit(func() {
		clear(x.nodes)
		clear(x.byInstance)
		for _, node := range nodes {
			x.putNode(node)
		}
	})
}

// PutNode adds or updates a Node.
func (x *Index) PutNode(node Node) {
	x.mu.RLock()
	same := reflect.DeepEqual(x.nodes[node.Name], &node)
	x.mu.RUnlock()
	if !same {
		x.edit(func() { x.putNode(node) })
	}
}

// RemoveNode forgets a Node.
func (x *Index) RemoveNode(node Node) {
	x.edit(func() { x.removeNode(node.Name) })
}

// ReplacePods makes these the only pods.
func (x *Index) ReplacePods(pods []Pod) {
	x.edit(func() {
		clear(x.pods)
		clear(x.byNode)
		clear(x.byNamespace)
		clear(x.byWorkload)
		clear(x.serving)
		clear(x.daemons)
		for _, pod := range pods {
			x.putPod(pod)
		}
		maps.DeleteFunc(x.evicted, func(uid string, _ bool) bool { return x.pods[uid] == nil })
	})
}

// PutPod adds or updates a pod.
func (x *Index) PutPod(pod Pod) { x.edit(func() { x.putPod(pod) }) }

// RemovePod forgets a pod.
func (x *Index) RemovePod(pod Pod) {
	x.edit(func() {
		x.removePod(pod.UID)
		delete(x.evicted, pod.UID)
	})
}

// NoteEvicted implements Cache.
func (x *Index) NoteEvicted(pod Pod) {
	x.edit(func() {
		if known := x.pods[pod.UID]; known != nil {
			x.evicted[pod.UID] = true
			x.putPod(*known)
		}
	})
}

// Nodes implements Cache.
func (x *Index) Nodes() []Node {
	x.mu.RLock()
	defer x.mu.RUnlock()
	nodes := make([]Node, 0, len(x.nodes))
	for _, name := range slices.Sorted(maps.Keys(x.nodes)) {
		nodes = append(nodes, *x.nodes[name])
	}
	return nodes
}

// Node implements Cache.
func (x *Index) Node(name string) (Node, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return ptr.Deref(x.nodes[name], Node{}), x.nodes[name] != nil
}

// NodeOf implements Cache. Of several Nodes of one instance it picks the ready one, and else the latest.
func (x *Index) NodeOf(instanceID string) (Node, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var best *Node
	for _, node := range x.byInstance[instanceID] {
		if best == nil || node.Ready && !best.Ready || node.Ready == best.Ready && node.CreatedAt.After(best.CreatedAt) {
			best = node
		}
	}
	if best == nil {
		return Node{}, false
	}
	return *best, true
}

// Pods implements Cache.
func (x *Index) Pods() []Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return sorted(slices.Collect(maps.Values(x.pods)))
}

// PodsOn implements Cache.
func (x *Index) PodsOn(node string) []Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return sorted(slices.Collect(maps.Keys(x.byNode[node])))
}

// PodsOf implements Cache.
func (x *Index) PodsOf(workload Workload) []Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return sorted(slices.Collect(maps.Keys(x.byWorkload[workload])))
}

// PodsMatching implements Cache.
func (x *Index) PodsMatching(namespace string, selector labels.Selector) []Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var found []*Pod
	for pod := range x.byNamespace[namespace] {
		if selector.Matches(pod.Labels) {
			found = append(found, pod)
		}
	}
	return sorted(found)
}

// Workloads implements Cache.
func (x *Index) Workloads() []Workload {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.byWorkload))
}

// Serving implements Cache.
func (x *Index) Serving(workload Workload) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.serving[workload]
}

// DaemonServes implements Cache.
func (x *Index) DaemonServes(set Workload, node string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.daemons[placedDaemon{node, set}] > 0
}

// Changed implements Cache.
func (x *Index) Changed() <-chan struct{} {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.changed == nil {
		x.changed = make(chan struct{})
	}
	return x.changed
}

func (x *Index) edit(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.nodes == nil {
		x.nodes, x.byInstance, x.pods = map[string]*Node{}, map[string][]*Node{}, map[string]*Pod{}
		x.byNode, x.byNamespace, x.byWorkload = podSets[string]{}, podSets[string]{}, podSets[Workload]{}
		x.serving, x.daemons, x.evicted = map[Workload]int{}, map[placedDaemon]int{}, map[string]bool{}
	}
	change()
	if x.changed != nil {
		close(x.changed)
		x.changed = nil
	}
}

func (x *Index) putNode(node Node) {
	x.removeNode(node.Name)
	x.nodes[node.Name] = &node
	if node.InstanceID != "" {
		x.byInstance[node.InstanceID] = append(x.byInstance[node.InstanceID], &node)
	}
}

func (x *Index) removeNode(name string) {
	node, known := x.nodes[name]
	if !known {
		return
	}
	id := node.InstanceID
	x.byInstance[id] = slices.DeleteFunc(x.byInstance[id], func(other *Node) bool { return other == node })
	if len(x.byInstance[id]) == 0 {
		delete(x.byInstance, id)
	}
	delete(x.nodes, name)
}

func (x *Index) putPod(pod Pod) {
	x.removePod(pod.UID)
	pod.Terminating = pod.Terminating || x.evicted[pod.UID]
	for sibling := range x.byWorkload[pod.Workload] { // most pods of a workload have the same labels, which are kept once
		if maps.Equal(sibling.Labels, pod.Labels) {
			pod.Labels = sibling.Labels
		}
		break
	}
	x.pods[pod.UID] = &pod
	x.count(&pod, 1)
	x.byNode.add(pod.Node, &pod)
	x.byNamespace.add(pod.Namespace, &pod)
	x.byWorkload.add(pod.Workload, &pod)
}

func (x *Index) removePod(uid string) {
	if pod, found := x.pods[uid]; found {
		x.count(pod, -1)
		x.byNode.remove(pod.Node, pod)
		x.byNamespace.remove(pod.Namespace, pod)
		x.byWorkload.remove(pod.Workload, pod)
		delete(x.pods, uid)
	}
}

func (x *Index) count(pod *Pod, by int) {
	if !pod.Serving() {
		return
	}
	adjust(x.serving, pod.Workload, by)
	if pod.Workload.Kind == DaemonSet {
		adjust(x.daemons, placedDaemon{pod.Node, pod.Workload}, by)
	}
}

func adjust[K comparable](counts map[K]int, key K, by int) {
	if counts[key] += by; counts[key] == 0 {
		delete(counts, key)
	}
}

func sorted(pods []*Pod) []Pod {
	slices.SortFunc(pods, func(a, b *Pod) int {
		if order := cmp.Compare(a.Namespace, b.Namespace); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	copies := make([]Pod, len(pods))
	for i, pod := range pods {
		copies[i] = *pod
	}
	return copies
}
