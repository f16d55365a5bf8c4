// Package kube is what a rotation knows of Kubernetes and asks of it: trimmed objects, the cache that holds them,
// and the interfaces. Package kubeapi has the client, so that what only decides does not link one.
package kube

import (
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/kinds"
)

// ErrBudget means that a PodDisruptionBudget refused an eviction.
var ErrBudget = errors.New("its disruption budget allows no eviction now")

// Refusal is a no to an eviction that may turn into a yes, as a budget's does.
type Refusal struct{ Reason, Hint string }

func (r Refusal) Error() string { return r.Reason }

// Is lets a caller that waits for budgets wait for a Refusal too.
func (Refusal) Is(other error) bool { return other == ErrBudget }

// HintFor says what to do about an eviction that keeps being refused.
func HintFor(refused error) string {
	if refusal, explained := errors.AsType[Refusal](refused); explained {
		return refusal.Hint
	}
	if errors.Is(refused, ErrBudget) {
		return "mend that workload or loosen its PodDisruptionBudget"
	}
	return "mend what refuses the eviction"
}

// Node is what a rotation needs of a Node.
type Node struct {
	Name       string
	InstanceID string // "" when it is no EC2 instance
	CreatedAt  time.Time
	Master     bool
	Ready      bool
	ReadyAt    time.Time // when it last became ready
	Silent     bool      // its kubelet has stopped reporting
	Unfit      string    // why pods would not work on it even if it is ready, or ""
	Excluded   bool      // from Services' load balancers
	Volumes    int       // that it reports as attached
	MaxPods    int       // 0 if it has not said
	Labels     labels.Set
	Taints     []corev1.Taint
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

// Restriction is how much of its service a Retiring Node has lost.
type Restriction struct {
	Cordon  bool
	Exclude bool // from Services' load balancers
}

// Pod is what a rotation needs of a pod.
type Pod struct {
	Ref
	UID         string
	Node        string
	Workload    Workload
	ScheduledAt time.Time // by the API server's clock; it read nothing earlier
	Labels      labels.Set
	Ready       bool
	ReadyAt     time.Time // when it last became ready
	Started     bool      // it is past Pending
	Trouble     string    // Kubernetes' word for why it does not run, if it has one
	CrashedAt   time.Time // when a container of it that keeps being restarted last ended
	Terminating bool
	GraceEndsAt time.Time // while it terminates
	Finalizers  []string
	Finished    bool
	HostNetwork bool
	Volumes     int // that may have to be attached
	// RunsOnce means that it works towards an end, as a Job's pod does, and that an eviction loses that work.
	RunsOnce bool
	// Pinned means that it is annotated as not to be evicted.
	Pinned bool
	// TiedToNode means that it asks for its node by name, so its replacement has nowhere to go.
	TiedToNode bool
	// IgnoresCordon means that its replacement may land on the same node.
	IgnoresCordon  bool
	ReadsRootCA    bool     // it uses kube-root-ca.crt
	HasToken       bool     // it has a projected token, for any audience
	Secrets        []string // that its containers use
	ServiceAccount string
}

// Serving reports whether a pod is ready and not on its way out.
func (p Pod) Serving() bool { return p.Ready && !p.Terminating }

// HasWorkToLose is true of a pod that RunsOnce, unless it has ended or cannot even start.
func (p Pod) HasWorkToLose() bool {
	cannotStart := !p.Started && p.Trouble != "" && p.Trouble != "ContainerCreating" && p.Trouble != "PodInitializing"
	return p.RunsOnce && !p.Finished && !p.Terminating && !cannotStart
}

// GoesWithMachine reports whether a drain leaves a pod where it is.
func (p Pod) GoesWithMachine() bool {
	return p.Finished || p.Workload.Kind == Static || p.Workload.Kind == DaemonSet
}

// Lingering says what keeps a terminating pod past its grace period, and what to do about it.
func (p Pod) Lingering() Refusal {
	if len(p.Finalizers) > 0 {
		return Refusal{"it is held by the finalizer " + strings.Join(p.Finalizers, ", "), "mend the controller behind that finalizer, or remove the finalizer"}
	}
	return Refusal{"it has yet to stop", "see why its kubelet does not end it"}
}

// CountServing counts the pods that are serving.
func CountServing(pods []Pod) int {
	serving := 0
	for _, pod := range pods {
		if pod.Serving() {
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

// Title names a workload with its kind.
func (w Workload) Title() string { return w.Kind + " " + w.String() }

// The kinds of workload that rotator tells apart.
const (
	Bare        = ""     // the pod has no controller
	Static      = "Node" // the kubelet runs it from a file
	DaemonSet   = string(kinds.DaemonSet)
	Deployment  = string(kinds.Deployment)
	Job         = string(kinds.Job)
	ReplicaSet  = string(kinds.ReplicaSet)
	StatefulSet = string(kinds.StatefulSet)
)

// The ConfigMaps in which Kubernetes publishes CAs.
const (
	RootCAConfigMap      = "kube-root-ca.crt"
	AggregationConfigMap = "extension-apiserver-authentication"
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

// ShortestToken is the least validity that an API server grants.
const ShortestToken = 10 * time.Minute
