package schedule

import (
	"maps"

	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

// steerPods returns the marks that make evicted pods prefer new nodes. It also takes the mark off
// a node that no longer has to go, after a rollback or because its group is now left alone.
func (r *Round) steerPods() map[string]kube.NodeMark {
	wanted := map[string]kube.NodeMark{}
	idle := !r.permits.Replace.Go() && len(r.drains) == 0 // no pod is about to move
	for i := range r.Machines {
		machine := &r.Machines[i]
		if machine.Role.IsMaster() || machine.State != cloud.Running {
			continue
		}
		node, joined := r.Cluster.NodeOf(machine.ID)
		mark := kube.Unmarked
		if (machine.Stale != "" || machine.Detached) && !r.IsLeft(machine) {
			mark = kube.Avoided
		}
		if !joined || node.Mark == mark || node.Mark == kube.Retiring || r.draining[machine.ID] || idle && mark == kube.Avoided {
			continue
		}
		if written, known := r.marks[node.Name]; !known || written != mark {
			wanted[node.Name] = mark
		}
	}
	return wanted
}

// Marked notes that these marks are written, which the picture may not show for a while.
func (n *Nodes) Marked(marks map[string]kube.NodeMark) { maps.Copy(n.marks, marks) }
