package rotation

import (
	"slices"
	"testing"

	"rotator/internal/kube"
	"rotator/internal/words"
)

// cached is a cluster of which only the cache can be used.
type cached struct {
	kube.Cluster
	index *kube.Index
}

func (c cached) Nodes() []kube.Node                       { return c.index.Nodes() }
func (c cached) Pods() []kube.Pod                         { return c.index.Pods() }
func (c cached) PodsOf(workload kube.Workload) []kube.Pod { return c.index.PodsOf(workload) }

func TestPodsOfMachinesThatAreGoneDoNotCount(t *testing.T) {
	index := &kube.Index{}
	index.ReplaceNodes([]kube.Node{{Name: "running", InstanceID: "i-1"}, {Name: "terminated", InstanceID: "i-2"}})
	for name, node := range map[string]string{"serving": "running", "unscheduled": "", "on a dead machine": "terminated", "on a deleted Node": "deleted"} {
		index.PutPod(kube.Pod{Ref: kube.Ref{Name: name}, UID: name, Node: node})
	}
	r := &Run{edges: Edges{Kube: cached{index: index}}, ended: map[string]bool{"i-2": true}}

	got := words.Map(r.withoutGhosts().PodsOf(kube.Workload{}), func(pod kube.Pod) string { return pod.Name })
	if want := []string{"serving", "unscheduled"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
