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
	surplus int             // those of all that are on nodes which have been replaced already
	movable bool            // a drain moves its pods
}

func (j Judge) targetsOf(service kube.Service, nodes Leaving) *serviceTargets {
	t := &serviceTargets{Service: service, has: map[string]bool{}, inUse: map[string]int{}}
	count := func(node kube.Node, usable bool) {
		if node.Excluded && node.Mark != kube.Retiring { // it was never a target
			return
		}
		if t.all++; nodes.Surplus[node.Name] {
			t.surplus++
		}
		t.has[node.Name] = node.Ready && !node.Excluded && !nodes.Excluded[node.Name]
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
	left, usual := t.using-count, t.all
	if !t.movable { // each node brings its own, so a surge has more than usual
		usual = max(t.all-t.surplus, t.surplus)
	}
	return left >= Floor(usual) || t.using == t.all && left > 0
}

func (t *serviceTargets) refusal() kube.Refusal {
	return kube.Refusal{
		Reason: fmt.Sprintf("the load balancer of the Service %s has %d of its %d targets in use, and cannot spare more", t.Ref, t.using, t.all),
		Hint:   "give that Service a ready pod on another node, or pass " + Override,
	}
}

// servicesCanLose keeps a pod while traffic still goes to it and could not go elsewhere. A Service's only pod has to go all the same.
func (j Judge) servicesCanLose(pod kube.Pod) error {
	node, _ := j.Cluster.Node(pod.Node)
	if node.Excluded {
		return nil
	}
	for _, service := range j.localServicesOf(pod) {
		t := j.targetsOf(service, Leaving{})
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

// Leaving is what a roll knows of Nodes, by their names, beyond the picture.
type Leaving struct {
	Excluded map[string]bool // from load balancers, a moment ago
	Surplus  map[string]bool // their groups have launched replacements
	// MayDip means that nodes may be missing, which is how a target goes that nothing can replace beforehand.
	MayDip bool
}

// Balancers counts the targets.
func (j Judge) Balancers(leaving Leaving) *Balancers {
	b := &Balancers{mayDip: leaving.MayDip}
	if j.Waived {
		return b
	}
	anyNodeServes := false // all Services that are not local have the same targets
	for _, service := range j.Cluster.Services() {
		if service.Local || !anyNodeServes {
			b.services = append(b.services, j.targetsOf(service, leaving))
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
