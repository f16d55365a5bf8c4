package kube

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// Index holds Nodes and pods, and answers in a fixed order. Its zero value is empty.
type Index struct {
	mu         sync.RWMutex
	nodes      map[string]Node
	byInstance map[string]string
	pods       map[string]*Pod // by UID
	byNode     podSets[string]
	byWorkload podSets[Workload]
	changed    chan struct{}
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
	same := x.nodes[node.Name] == node
	x.mu.RUnlock()
	if !same {
		x.edit(func() { x.putNode(node) })
	}
}

// RemoveNode forgets a Node.
func (x *Index) RemoveNode(node Node) {
	x.edit(func() {
		delete(x.byInstance, x.nodes[node.Name].InstanceID)
		delete(x.nodes, node.Name)
	})
}

// ReplacePods makes these the only pods.
func (x *Index) ReplacePods(pods []Pod) {
	x.edit(func() {
		clear(x.pods)
		clear(x.byNode)
		clear(x.byWorkload)
		for _, pod := range pods {
			x.putPod(pod)
		}
	})
}

// PutPod adds or updates a pod.
func (x *Index) PutPod(pod Pod) { x.edit(func() { x.putPod(pod) }) }

// RemovePod forgets a pod.
func (x *Index) RemovePod(pod Pod) { x.edit(func() { x.removePod(pod.UID) }) }

// Nodes implements Cache.
func (x *Index) Nodes() []Node {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.SortedFunc(maps.Values(x.nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
}

// NodeOf implements Cache.
func (x *Index) NodeOf(instanceID string) (Node, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	node, found := x.nodes[x.byInstance[instanceID]]
	return node, found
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
		x.nodes, x.byInstance, x.pods = map[string]Node{}, map[string]string{}, map[string]*Pod{}
		x.byNode, x.byWorkload = podSets[string]{}, podSets[Workload]{}
	}
	change()
	if x.changed != nil {
		close(x.changed)
		x.changed = nil
	}
}

func (x *Index) putNode(node Node) {
	if earlier := x.nodes[node.Name].InstanceID; x.byInstance[earlier] == node.Name {
		delete(x.byInstance, earlier)
	}
	x.nodes[node.Name] = node
	if node.InstanceID != "" {
		x.byInstance[node.InstanceID] = node.Name
	}
}

func (x *Index) putPod(pod Pod) {
	x.removePod(pod.UID)
	x.pods[pod.UID] = &pod
	x.byNode.add(pod.Node, &pod)
	x.byWorkload.add(pod.Workload, &pod)
}

func (x *Index) removePod(uid string) {
	if pod, found := x.pods[uid]; found {
		x.byNode.remove(pod.Node, pod)
		x.byWorkload.remove(pod.Workload, pod)
		delete(x.pods, uid)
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
