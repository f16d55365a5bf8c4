// Package harm judges whether a cluster is as well as when its rotation began,
// and whether it would stay so without a pod or a node. It does no I/O.
//
// It keeps one rule: take away only what has a working replacement.
package harm

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/kube"
	"rotator/internal/override"
)

// Cluster is a picture of Kubernetes, in memory. A kube.Index is one.
type Cluster interface {
	Nodes() []kube.Node
	Node(name string) (kube.Node, bool)
	NodeOf(instanceID string) (kube.Node, bool)
	PodsOn(node string) []kube.Pod
	PodsOf(workload kube.Workload) []kube.Pod
	PodsMatching(namespace string, selector labels.Selector) []kube.Pod
	Workloads() []kube.Workload
	Serving(workload kube.Workload) int
	DaemonServes(set kube.Workload, node string) bool
	Controller(workload kube.Workload) (kube.Controller, bool)
	DaemonSets() []kube.Controller
	BudgetsOf(pod kube.Pod) []kube.Budget
	Services() []kube.Service
}

// Machine is a running instance that should have a Node.
type Machine struct {
	ID, Group  string
	Master     bool
	Outgoing   bool // the present step replaces it
	LaunchedAt time.Time
}

// Judge compares a picture with the record of the rotation's start.
type Judge struct {
	Cluster Cluster
	Record  *Record   // nil if the start was not seen
	Now     time.Time // by the API server's clock
	// BalancerDelay is how long a Service's load balancer takes to follow a change of its targets.
	BalancerDelay time.Duration
	// Waived is for an emergency, and for an operator who accepts the harm: the judge then objects to nothing.
	Waived bool
	// Expendable are the workloads whose harm alone is accepted.
	Expendable override.Names
}

// Waives reports whether harm to a workload is accepted.
func (j Judge) Waives(workload kube.Workload) bool {
	return j.Waived || len(j.Expendable) > 0 && j.Expendable.Cover(workload.Title())
}

// Unwaived is the judge that no override has silenced.
func (j Judge) Unwaived() Judge {
	j.Waived, j.Expendable = false, nil
	return j
}

// Override is the flag that waives the judge.
const Override = "--allow-disruption"

// mayBeDown is the implied budget: a quarter, and one at least.
func mayBeDown(of int) int { return max(1, of/4) }

// Floor is how many of several replicas or targets must stay. It is never none.
func Floor(of int) int { return max(1, of-mayBeDown(of)) }
