package check

import (
	"strings"

	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/words"
)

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
