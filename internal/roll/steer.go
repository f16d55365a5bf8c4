package roll

import (
	"context"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// steerPods makes evicted pods prefer new nodes, and undoes that where a rollback spared a node.
func (n *nodeRoll) steerPods(ctx context.Context) error {
	wanted := map[string]kube.NodeMark{}
	for _, machine := range n.fleet.Machines {
		node, joined := n.Kube.NodeOf(machine.ID)
		if !joined || machine.Role.IsMaster() || machine.State != cloud.Running || node.Mark == kube.Retiring || n.draining[machine.ID] {
			continue
		}
		mark := kube.Unmarked
		if n.mustGo(machine) {
			mark = kube.Avoided
		}
		if sent, known := n.marks[node.Name]; node.Mark != mark && (!known || sent != mark) {
			wanted[node.Name] = mark
		}
	}
	err := wait.Each(ctx, slices.Sorted(maps.Keys(wanted)), func(name string) error { return n.Kube.MarkNode(ctx, name, wanted[name]) })
	if err == nil {
		maps.Copy(n.marks, wanted)
	}
	return err
}
