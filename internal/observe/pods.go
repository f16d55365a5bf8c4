package observe

import (
	"slices"

	"rotator/internal/kube"
)

// Cached is the cache of Nodes and pods, corrected for machines that are known to be gone. It asks nobody.
type Cached struct {
	kube.Cache
	Ended func(instanceID string) bool
}

// Running leaves out pods that hold nothing: not started, ended, or on a machine that is gone.
func (p Cached) Running() []kube.Pod {
	ready := map[string]bool{}
	for _, node := range p.Nodes() {
		if !p.Ended(node.InstanceID) {
			ready[node.Name] = node.Ready
		}
	}
	return slices.DeleteFunc(p.Pods(), func(pod kube.Pod) bool {
		nodeReady, nodeExists := ready[pod.Node]
		return !nodeExists || pod.Finished || pod.Workload.Kind == kube.Static || pod.Terminating && !nodeReady
	})
}

// RunsAPIServer does not go by a Node's labels alone, which anyone may have set.
func (p Cached) RunsAPIServer(name string) bool {
	node, _ := p.Node(name)
	return node.Master && slices.ContainsFunc(p.PodsOn(name), func(pod kube.Pod) bool {
		return pod.Workload.Kind == kube.Static && pod.Name == "kube-apiserver-"+name
	})
}

// Ghosts has the UIDs of pods on machines that are gone. They count as ready
// until Kubernetes collects them, which may be a minute after their Node.
func (p Cached) Ghosts() map[string]bool {
	pods := p.Pods() // before the Nodes, so that each one's Node is known
	exists := map[string]bool{}
	for _, node := range p.Nodes() {
		exists[node.Name] = !p.Ended(node.InstanceID)
	}
	ghosts := map[string]bool{}
	for _, pod := range pods {
		if pod.Node != "" && !exists[pod.Node] {
			ghosts[pod.UID] = true
		}
	}
	return ghosts
}

// BySecret lists the running pods that use each Secret.
func (p Cached) BySecret() map[kube.Ref][]kube.Pod {
	consumers := map[kube.Ref][]kube.Pod{}
	for _, pod := range p.Running() {
		for _, name := range pod.Secrets {
			ref := kube.Ref{Namespace: pod.Namespace, Name: name}
			consumers[ref] = append(consumers[ref], pod)
		}
	}
	return consumers
}

// MountedSecrets includes those of pods that wait for a node, or whose node is gone: their like will soon run.
func (p Cached) MountedSecrets() map[kube.Ref]bool {
	mounted := map[kube.Ref]bool{}
	for _, pod := range p.Pods() {
		for _, name := range pod.Secrets {
			if !pod.Finished {
				mounted[kube.Ref{Namespace: pod.Namespace, Name: name}] = true
			}
		}
	}
	return mounted
}

// RootCAReaders has the namespaces with a running pod that reads kube-root-ca.crt.
func (p Cached) RootCAReaders() map[string]bool {
	readers := map[string]bool{}
	for _, pod := range p.Pods() {
		if pod.ReadsRootCA && (pod.Ready || pod.Started) {
			readers[pod.Namespace] = true
		}
	}
	return readers
}
