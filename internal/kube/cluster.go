package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"rotator/pkg/pki"
)

// Cluster is all that a rotation does with Kubernetes. Writes to an object
// that is gone succeed.
type Cluster interface {
	Cache
	Reader
	Writer
	AddonReader
	AddonWriter
	// UseIdentity sets who rotator is, and which servers it believes, on later requests.
	UseIdentity(Identity)
	// Sync lists afresh all that the cache holds. From then on the cache follows it.
	Sync(ctx context.Context) error
}

// Identity is the CA that signs rotator's admin certificate, and those that a server may present.
type Identity struct {
	Signer pki.Key
	Roots  []pki.Key
}

// Cache answers from memory, and lags while the API is away. Index implements it.
type Cache interface {
	Nodes() []Node
	Node(name string) (Node, bool)
	NodeOf(instanceID string) (Node, bool)
	Pods() []Pod
	PodsOn(node string) []Pod
	PodsOf(workload Workload) []Pod
	PodsMatching(namespace string, selector labels.Selector) []Pod
	// Workloads lists, in no order, those that have a pod.
	Workloads() []Workload
	// Serving counts a workload's pods that are serving.
	Serving(workload Workload) int
	DaemonServes(set Workload, node string) bool
	Controller(workload Workload) (Controller, bool)
	DaemonSets() []Controller
	BudgetsOf(pod Pod) []Budget
	// Services lists those whose traffic from outside comes by way of nodes.
	Services() []Service
	// Attached counts the volumes that have yet to be detached from a Node.
	Attached(node Node) int
	// NoteEvicted shows a pod as terminating before the watch does, so that it is not counted on again.
	NoteEvicted(pod Pod)
	// Changed returns a channel that is closed at the next change of a Node or a pod.
	Changed() <-chan struct{}
}

// Reader asks the API.
type Reader interface {
	KubeletPatchReader
	// Now reads the API server's clock, to the second.
	Now(ctx context.Context) (time.Time, error)
	// LivePodsOn is PodsOn without the cache.
	LivePodsOn(ctx context.Context, node string) ([]Pod, error)
	// CanEvict tries an eviction as a dry run. It may return ErrBudget.
	CanEvict(ctx context.Context, pod Pod) error
	// Rehearse makes a write as a dry run, and returns the API server's refusal, if any.
	Rehearse(ctx context.Context, write Rehearsal) error
	// HeldNodes lists the Nodes with a pod whose budget allows no eviction now.
	HeldNodes(ctx context.Context) ([]string, error)
	// CriticalNodes lists the Nodes that run DNS or a webhook that fails closed.
	CriticalNodes(ctx context.Context) ([]string, error)
	// RootCAs returns kube-root-ca.crt by namespace, nil where it is missing.
	RootCAs(ctx context.Context) (map[string][]byte, error)
	TokenSecrets(ctx context.Context) ([]TokenSecret, error)
	TokenSecret(ctx context.Context, secret Ref) (TokenSecret, bool, error)
	Aggregation(ctx context.Context) (Aggregation, error)
	// TryRewrite is Rewrite as a dry run on the server, of as many objects as the limit allows.
	TryRewrite(ctx context.Context, resources []string, limit time.Duration) (RewriteTrial, error)
	// Shelves says where in etcd the served resources are that these patterns of an EncryptionConfiguration name.
	Shelves(ctx context.Context, patterns []string) ([]Shelf, error)
	// CanTakeEtcdKeys makes the pod of TakeEtcdKeys as a dry run.
	CanTakeEtcdKeys(ctx context.Context, instanceID string) error
	// STSAudience is the audience that a service account asks for in its tokens for STS, or "".
	STSAudience(ctx context.Context, account Ref) (string, error)
	// Values visits the fields of Secrets and ConfigMaps, containers' commands and variables, and every CA bundle,
	// except those that Kubernetes itself keeps current.
	Values(ctx context.Context, visit func(Value)) error
	// NodePoolUserData returns what each of Karpenter's NodePools would boot.
	NodePoolUserData(ctx context.Context) (map[string][]byte, error)
	Karpenter(ctx context.Context) (Karpenter, error)
	// Running returns what it has read so far beside an error.
	Running(ctx context.Context) (Running, error)
}

// Writer changes the cluster.
type Writer interface {
	KubeletPatchWriter
	// MarkNode never takes a Node back from Retiring.
	MarkNode(ctx context.Context, name string, mark NodeMark) error
	// RetireNode marks a Node as Retiring, with exactly this restriction of rotator's.
	RetireNode(ctx context.Context, name string, restriction Restriction) error
	// ReinstateNode takes a Retiring Node back to Avoided. A cordon of the operator's stays.
	ReinstateNode(ctx context.Context, name string) error
	DeleteNode(ctx context.Context, name string) error
	// Evict removes this very pod, by its UID. It may return ErrBudget.
	Evict(ctx context.Context, pod Pod) error
	DeletePod(ctx context.Context, pod Pod) error
	// ReissueToken empties a token Secret, which revokes its token and makes
	// the controller manager's leader sign another.
	ReissueToken(ctx context.Context, secret Ref) error
	// SampleToken returns a token that the leader signed just now, in a Secret that is gone again.
	SampleToken(ctx context.Context) (string, error)
	// SetAggregation fails if the ConfigMap changed since it was read.
	SetAggregation(ctx context.Context, aggregation Aggregation) error
	// Rewrite stores again every object of these resources, named as in an
	// EncryptionConfiguration, and returns their number. It fails unless each is shown to be stored again or gone.
	Rewrite(ctx context.Context, resources []string) (int, error)
	// TakeEtcdKeys deletes etcd's leaf keys from the volumes of a master that is about to be terminated, so that the next
	// makes new ones. Without them its members take no new connection, so the master itself puts them back if it outlives hold.
	TakeEtcdKeys(ctx context.Context, instanceID string, hold time.Duration) error
	// Relay starts a pod that makes ports which listen on a master's address alone, as etcd-manager's do,
	// answer on its loopback too, which is all that port-forward reaches.
	Relay(ctx context.Context, instanceID, address string, ports []int) (stop func(), err error)
	// HoldDrift stops or resumes Karpenter's replacing of drifted nodes. Without Karpenter it does nothing.
	HoldDrift(ctx context.Context, hold bool) error
	// DriftNodeClaim makes Karpenter launch a replacement for a Node, and then drain and end it.
	DriftNodeClaim(ctx context.Context, node string) error
	// DeleteNodeClaim makes Karpenter drain and end a Node at once.
	DeleteNodeClaim(ctx context.Context, node string) error
}
