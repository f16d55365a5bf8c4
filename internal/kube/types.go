// Package kube is rotator's edge to Kubernetes: a client whose certificate
// follows the rotation, and one cache of trimmed Nodes and pods.
package kube

import (
	"errors"
	"time"
)

// ErrBudget means that a PodDisruptionBudget refused an eviction.
var ErrBudget = errors.New("its disruption budget allows no eviction now")

// Node is what a rotation needs of a Node.
type Node struct {
	Name       string
	InstanceID string // "" when it is no EC2 instance
	CreatedAt  time.Time
	Ready      bool
	Mark       NodeMark
	Uncordoned bool   // it is Retiring, yet someone has let it take pods again
	NodePool   string // Karpenter's, if it made the node
	Disrupted  bool   // Karpenter is replacing it
}

// NodeMark is how far rotator has taken a Node out of service.
type NodeMark int

// The marks.
const (
	Unmarked NodeMark = iota
	Avoided           // new pods prefer other nodes
	Retiring          // cordoned, and out of Services' load balancers
	Fenced            // takes no new pod at all
)

// Pod is what a rotation needs of a pod.
type Pod struct {
	Ref
	UID         string
	Node        string
	Workload    Workload
	ScheduledAt time.Time // by the API server's clock; it read nothing earlier
	Ready       bool
	Terminating bool
	Finished    bool
	HostNetwork bool
	// IgnoresCordon means that its replacement may land on the same node.
	IgnoresCordon bool
	ReadsRootCA   bool     // it uses kube-root-ca.crt
	HasToken      bool     // it has a projected token, for any audience
	Secrets       []string // that its containers use
}

// CountServing counts the pods that are ready and not on their way out.
func CountServing(pods []Pod) int {
	serving := 0
	for _, pod := range pods {
		if pod.Ready && !pod.Terminating {
			serving++
		}
	}
	return serving
}

// Ref names a namespaced object.
type Ref struct {
	Namespace string
	Name      string
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// Workload is the controller of a pod. A ReplicaSet counts as its Deployment.
type Workload struct {
	Kind string
	Ref
}

// The kinds of workload that rotator tells apart.
const (
	Bare      = ""     // the pod has no controller
	Static    = "Node" // the kubelet runs it from a file
	DaemonSet = "DaemonSet"
	Job       = "Job"
)

// TokenSecret is a Secret of the type kubernetes.io/service-account-token.
type TokenSecret struct {
	Ref
	Token    string // "" while the controller manager has yet to fill it
	CA       []byte
	LastUsed string // the day on which an API server last saw the token, if ever
}

// Aggregation is the ConfigMap kube-system/extension-apiserver-authentication.
type Aggregation struct {
	ClientCAs        []byte
	RequestHeaderCAs []byte
	Version          string
}

// Value is one field in which a credential may have been copied.
type Value struct {
	Kind     string
	Ref      Ref // with no namespace for a cluster-wide object
	Field    string
	Data     []byte
	CABundle bool // the API server verifies a webhook or an aggregated server with it
}
