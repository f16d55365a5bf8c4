package check

import (
	"slices"
	"strings"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
)

// Unpatchable says why the patch's pod should not be sent to every node, or "".
func Unpatchable(cluster observe.Cached, machines []roll.Machine) string {
	ours := map[string]bool{}
	for _, machine := range machines {
		ours[machine.ID] = true
	}
	for _, node := range cluster.Nodes() {
		if !node.Ready || node.Master {
			continue
		}
		if !ours[node.InstanceID] {
			return "the Node " + node.Name + " is outside every group and NodePool, so its kubelet is not rotator's to change"
		}
		placed := slices.DeleteFunc(cluster.PodsOn(node.Name), func(pod kube.Pod) bool { return pod.Finished || pod.Terminating })
		if node.MaxPods > 0 && len(placed) >= node.MaxPods {
			return "the Node " + node.Name + " has all the pods that it may, and would lose one to the " + kube.KubeletPatchSet.Title()
		}
	}
	return ""
}

// Unpatched lists the ready nodes on which the patch's pod has yet to do its work. One that has rebooted is among them until it has again.
func Unpatched(cluster observe.Cached, patch kube.KubeletPatch) (subjects []report.Subject) {
	done, trouble := map[string]bool{}, map[string]string{}
	for _, pod := range cluster.PodsOf(kube.KubeletPatchSet) {
		done[pod.Node], trouble[pod.Node] = done[pod.Node] || patch.DoneBy(pod), pod.Trouble
	}
	for _, node := range cluster.Nodes() {
		if node.Ready && !node.Master && !cluster.Ended(node.InstanceID) && !done[node.Name] {
			reason := strings.TrimSuffix("has no ready pod of "+kube.KubeletPatchSet.Title()+": "+trouble[node.Name], ": ")
			subjects = append(subjects, report.Subject{Name: node.Name, Reason: reason})
		}
	}
	return subjects
}

// KubeletsRefuse closes a gate on nodes where `kubectl logs` and `exec` would fail.
func KubeletsRefuse(nodes []report.Subject) []finding.Finding {
	return finding.Blocker("kubelets-lack-ca", "see why their pod does not work, or terminate them", "%s would refuse the API servers", words.Count(len(nodes), "kubelet")).
		Mendable().Transient().About(nodes)
}
