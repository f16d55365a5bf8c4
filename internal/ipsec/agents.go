package ipsec

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/kube"
	"rotator/internal/report"
)

// defaultOverlap is Cilium's own ipsec-key-rotation-duration.
const defaultOverlap = 5 * time.Minute

// Agents are Cilium's, with the Nodes and pods that run.
type Agents struct {
	kube.Cilium
	Nodes []kube.Node
	Pods  []kube.Pod
}

// Encrypt is false where Cilium is absent, or uses WireGuard or no encryption.
func (a Agents) Encrypt() bool { return a.Config["enable-ipsec"] == "true" }

// Overlap is how long an agent keeps the old key after it has loaded a new one.
func (a Agents) Overlap() time.Duration {
	if overlap, err := time.ParseDuration(a.Config["ipsec-key-rotation-duration"]); err == nil {
		return overlap
	}
	return defaultOverlap
}

// Obstacles lists what rules out Cilium's procedure in this cluster.
func (a Agents) Obstacles() (subjects []report.Subject) {
	add := func(applies bool, name, reason string) {
		if applies && a.Encrypt() {
			subjects = append(subjects, report.Subject{Name: name, Reason: reason})
		}
	}
	add(a.Config["enable-ipsec-key-watcher"] == "false", "enable-ipsec-key-watcher", "it is off, so agents would not load the key")
	add(!slices.Contains([]string{"", "0"}, a.Config["cluster-id"]), "cluster-id", "it is set, and all clusters of a mesh must change their key together")
	add(len(a.Images) > 1, "the DaemonSet cilium", "it is between versions: "+strings.Join(a.Images, ", "))
	return subjects
}

// NotOn lists the Nodes that do not report a key ID. One with no CiliumNode has no tunnel to lose.
func (a Agents) NotOn(id int) []report.Subject {
	return a.eachNode(func(node kube.Node) string {
		if reported := a.KeyIDs[node.Name]; reported != id {
			return fmt.Sprintf("reports key %d, and not %d", reported, id)
		}
		return ""
	})
}

// Deaf lists the Nodes that would miss a new key, and be cut off when the others drop the old one.
func (a Agents) Deaf() []report.Subject {
	served := map[string]bool{}
	for _, pod := range a.Pods {
		if pod.Namespace == "kube-system" && pod.Labels["k8s-app"] == "cilium" && pod.Serving() {
			served[pod.Node] = true
		}
	}
	return a.eachNode(func(node kube.Node) string {
		switch {
		case !node.Ready:
			return "is not ready"
		case !served[node.Name]:
			return "has no Cilium agent that is ready"
		}
		return ""
	})
}

// Reporting counts the Nodes that report a key ID.
func (a Agents) Reporting(id int) (count int) {
	for _, node := range a.Nodes {
		if a.Encrypt() && a.KeyIDs[node.Name] == id {
			count++
		}
	}
	return count
}

func (a Agents) eachNode(objection func(kube.Node) string) (subjects []report.Subject) {
	for _, node := range a.Nodes {
		if _, known := a.KeyIDs[node.Name]; !known || !a.Encrypt() {
			continue
		}
		if reason := objection(node); reason != "" {
			subjects = append(subjects, report.Subject{Name: node.Name, Reason: reason})
		}
	}
	return subjects
}
