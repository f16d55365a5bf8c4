package harm

import (
	"fmt"
	"slices"

	"rotator/internal/kube"
)

// serviceTargets is what a Service's load balancer can send traffic to: pods
// where it keeps traffic local, and otherwise nodes.
type serviceTargets struct {
	kube.Service
	has     map[string]bool // the Nodes that are targets, or are about to be
	inUse   map[string]int  // by Node
	using   int             // the sum of those
	all     int             // with those that are leaving or have yet to be used
	movable bool            // a drain moves its pods
}

func (j Judge) targetsOf(service kube.Service, excluded func(kube.Node) bool) *serviceTargets {
	t := &serviceTargets{Service: service, has: map[string]bool{}, inUse: map[string]int{}}
	count := func(node kube.Node, usable bool) {
		if node.Excluded && node.Mark != kube.Retiring { // it was never a target
			return
		}
		t.all++
		t.has[node.Name] = node.Ready && !excluded(node)
		if usable && t.has[node.Name] && j.Now.Sub(node.ReadyAt) >= j.BalancerDelay {
			t.inUse[node.Name]++
			t.using++
		}
	}
	if !service.Local {
		for _, node := range j.Cluster.Nodes() {
			if node.Ready {
				count(node, true)
			}
		}
		return t
	}
	workloads := map[kube.Workload]bool{}
	for _, pod := range j.Cluster.PodsMatching(service.Namespace, service.Selector) {
		workloads[pod.Workload] = true
		if node, placed := j.Cluster.Node(pod.Node); placed && pod.Serving() {
			count(node, j.Now.Sub(pod.ReadyAt) >= j.BalancerDelay)
			t.movable = t.movable || !pod.GoesWithMachine()
		}
	}
	for workload := range workloads {
		if isReplicated(workload) {
			t.all += max(0, j.usual(workload)-j.Cluster.Serving(workload))
		}
	}
	return t
}

// canLose lets a quarter of the targets go, or whatever one node has if no other is out.
func (t *serviceTargets) canLose(count int) bool {
	left := t.using - count
	return left >= Floor(t.all) || t.using == t.all && left > 0
}

func (t *serviceTargets) refusal() kube.Refusal {
	return kube.Refusal{
		Reason: fmt.Sprintf("the load balancer of the Service %s has %d of its %d targets in use, and cannot spare more", t.Ref, t.using, t.all),
		Hint:   "give that Service a ready pod on another node, or pass " + Override,
	}
}

func isExcluded(node kube.Node) bool { return node.Excluded }

// servicesCanLose keeps a pod while traffic still goes to it and could not go elsewhere. A Service's only pod has to go all the same.
func (j Judge) servicesCanLose(pod kube.Pod) error {
	node, _ := j.Cluster.Node(pod.Node)
	if node.Excluded {
		return nil
	}
	for _, service := range j.localServicesOf(pod) {
		t := j.targetsOf(service, isExcluded)
		if t.all > 1 && t.has[node.Name] && !t.canLose(min(1, t.inUse[node.Name])) {
			return t.refusal()
		}
	}
	return nil
}

func (j Judge) localServicesOf(pod kube.Pod) []kube.Service {
	if j.Waived {
		return nil
	}
	return slices.DeleteFunc(j.Cluster.Services(), func(service kube.Service) bool { return !service.Local || !service.Selects(pod) })
}

// TakesLocalTraffic reports whether a load balancer sends traffic to a pod's node for the sake of that pod.
func (j Judge) TakesLocalTraffic(pod kube.Pod) bool {
	return pod.Serving() && len(j.localServicesOf(pod)) > 0
}

// MustMoveFirst reports whether a pod's node is the only one that its Service can use.
// Such a node cannot leave the load balancer until one of those pods has moved.
func (j Judge) MustMoveFirst(pod kube.Pod) bool {
	return slices.ContainsFunc(j.localServicesOf(pod), func(service kube.Service) bool {
		return !slices.ContainsFunc(j.Cluster.PodsMatching(service.Namespace, service.Selector), func(other kube.Pod) bool {
			node, _ := j.Cluster.Node(other.Node)
			return other.Serving() && other.Node != pod.Node && (!node.Excluded || node.Mark == kube.Retiring)
		})
	})
}

// Balancers is the targets of Services' load balancers at one look.
type Balancers struct {
	services []*serviceTargets
	mayDip   bool
}

// Balancers takes these Nodes as excluded, whatever the picture shows. With mayDip the operator has allowed nodes to be
// missing, which is how a target goes that nothing can replace beforehand.
func (j Judge) Balancers(leaving map[string]bool, mayDip bool) *Balancers {
	b := &Balancers{mayDip: mayDip}
	if j.Waived {
		return b
	}
	anyNodeServes := false // all Services that are not local have the same targets
	for _, service := range j.Cluster.Services() {
		if service.Local || !anyNodeServes {
			b.services = append(b.services, j.targetsOf(service, func(node kube.Node) bool { return node.Excluded || leaving[node.Name] }))
		}
		anyNodeServes = anyNodeServes || !service.Local
	}
	return b
}

// Any reports whether there is a balancer that has to notice a node's leaving.
func (b *Balancers) Any() bool { return len(b.services) > 0 }

// Exclude takes a Node from the targets, or returns a kube.Refusal if a balancer cannot spare it.
func (b *Balancers) Exclude(node string) error {
	for _, t := range b.services {
		mayGoAnyway := b.mayDip && !t.movable && (!t.Local || t.using == t.all)
		if t.has[node] && !t.canLose(t.inUse[node]) && !mayGoAnyway {
			return t.refusal()
		}
	}
	for _, t := range b.services {
		t.using -= t.inUse[node]
		delete(t.inUse, node)
	}
	return nil
}
