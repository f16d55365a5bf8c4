package kube

import (
	"context"
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// KubeletCAFile is where kOps has kubelets read the CAs of their clients.
	KubeletCAFile = "/srv/kubernetes/ca.crt"
	// PatchLabel says on a pod which patch it applies.
	PatchLabel = "rotator/patch"
)

// KubeletPatchSet is the short-lived DaemonSet that applies a KubeletPatch.
var KubeletPatchSet = Workload{Kind: DaemonSet, Ref: Ref{Namespace: metav1.NamespaceSystem, Name: "rotator-kubelet-ca"}}

// KubeletPatch is a CA that every node's kubelet is to accept besides its own. The zero value takes an earlier one back.
type KubeletPatch struct{ CA []byte }

// Name tells patches apart.
func (p KubeletPatch) Name() string {
	if len(p.CA) == 0 {
		return "undo"
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(p.CA))
}

// DoneBy reports whether a pod of KubeletPatchSet has applied the patch.
func (p KubeletPatch) DoneBy(pod Pod) bool {
	return pod.Serving() && pod.Labels[PatchLabel] == p.Name()
}

// KubeletPatchReader asks about kubelets' clients.
type KubeletPatchReader interface {
	HasKubeletPatch(ctx context.Context) (bool, error)
	// TryKubeletPatch makes the DaemonSet, and a pod of it, as a dry run. It returns the cluster's reason
	// for refusing them, or "". An error means that it could not tell.
	TryKubeletPatch(ctx context.Context) (refusal string, err error)
	// KubeletClients returns those of these service accounts that kubelets would answer.
	KubeletClients(ctx context.Context, accounts []Ref) (map[Ref]bool, error)
}

// KubeletPatchWriter makes and deletes KubeletPatchSet.
type KubeletPatchWriter interface {
	// PatchKubelets sends its pod to every node.
	PatchKubelets(ctx context.Context, patch KubeletPatch) error
	// ConfineKubeletPatch keeps it to these Nodes, whose pods go on running. A second call changes nothing.
	ConfineKubeletPatch(ctx context.Context, nodes []string) error
	RemoveKubeletPatch(ctx context.Context) error
}

// PatchedNodeLabel is on the Nodes to which KubeletPatchSet is confined.
const PatchedNodeLabel = "rotator/kubelet-ca"
