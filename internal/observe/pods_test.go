package observe

import (
	"maps"
	"slices"
	"testing"

	"rotator/internal/kube"
)

func TestPodsOfMachinesThatAreGoneDoNotCount(t *testing.T) {
	index := &kube.Index{}
	index.ReplaceNodes([]kube.Node{{Name: "running", InstanceID: "i-1"}, {Name: "terminated", InstanceID: "i-2"}})
	for name, node := range map[string]string{"serving": "running", "unscheduled": "", "on a dead machine": "terminated", "on a deleted Node": "deleted"} {
		index.PutPod(kube.Pod{Ref: kube.Ref{Name: name}, UID: name, Node: node})
	}
	cached := Cached{index, func(id string) bool { return id == "i-2" }}
	if got, want := slices.Sorted(maps.Keys(cached.Ghosts())), []string{"on a dead machine", "on a deleted Node"}; !slices.Equal(got, want) {
		t.Errorf("ghosts: got %q, want %q", got, want)
	}
	if got := cached.Running(); len(got) != 1 || got[0].Name != "serving" {
		t.Errorf("running: got %v", got)
	}
}
