package kube

import (
	"testing"
	"time"
)

func TestAnInstanceKeepsItsNodeWhenAnotherOfItsNodesGoes(t *testing.T) {
	left := Node{Name: "ip-10-0-0-1", InstanceID: "i-1", CreatedAt: time.Unix(1, 0)}
	live := Node{Name: "i-1", InstanceID: "i-1", CreatedAt: time.Unix(2, 0), Ready: true}
	for _, nodes := range [][]Node{{left, live}, {live, left}} {
		var x Index
		x.ReplaceNodes(nodes)
		for _, change := range []func(Node){x.PutNode, x.RemoveNode, x.RemoveNode} {
			change(left)
			if got, found := x.NodeOf("i-1"); !found || got.Name != live.Name {
				t.Fatalf("the instance's Node is %q", got.Name)
			}
		}
		x.RemoveNode(live)
		if got, found := x.NodeOf("i-1"); found {
			t.Errorf("with no Node left it finds %q", got.Name)
		}
	}
}

func TestAnEvictedPodNeverServesAgain(t *testing.T) {
	var x Index
	pod := Pod{UID: "1", Node: "a", Ready: true, Workload: Workload{Kind: DaemonSet}}
	if x.PutPod(pod); x.Serving(pod.Workload) != 1 || !x.DaemonServes(pod.Workload, "a") {
		t.Fatal("a ready pod does not serve")
	}
	x.NoteEvicted(pod)
	for _, lagging := range []func(){func() { x.PutPod(pod) }, func() { x.ReplacePods([]Pod{pod}) }} {
		if lagging(); x.Serving(pod.Workload) != 0 || x.DaemonServes(pod.Workload, "a") {
			t.Error("an older state of it brought it back")
		}
	}
}
