package check

import (
	"strings"
	"testing"

	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
)

func TestWhereThePatchMayNotGo(t *testing.T) {
	done := podOf(kube.Job, "done")
	done.Finished = true
	for name, test := range map[string]struct {
		node kube.Node
		want string
	}{
		"room for one more":     {kube.Node{InstanceID: "i", Ready: true, MaxPods: 2}, ""},
		"full":                  {kube.Node{InstanceID: "i", Ready: true, MaxPods: 1}, "has all the pods"},
		"a full master":         {kube.Node{InstanceID: "i", Ready: true, MaxPods: 1, Master: true}, ""},
		"in no group":           {kube.Node{Ready: true}, "outside every group"},
		"in no group, and down": {kube.Node{}, ""},
	} {
		cluster := cachedWith(podOf("Deployment", "web"), done)
		test.node.Name = "n"
		cluster.Cache.(*kube.Index).PutNode(test.node)
		if got := Unpatchable(cluster, []roll.Machine{{Instance: cloud.Instance{ID: "i"}}}); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
