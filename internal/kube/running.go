package kube

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Running is what the cluster shows of the configuration that its machines booted with.
type Running struct {
	Issuer   string                    // of the tokens that one of the API servers signs
	Machines map[string]RunningMachine // by instance ID
}

// RunningMachine is what a Node and its mirror pods show.
type RunningMachine struct {
	JoinedAt       time.Time
	KubeletVersion string
	APIServerArgs  []string
}

// Running implements Reader.
func (c *Client) Running(ctx context.Context) (Running, error) {
	running := Running{Machines: map[string]RunningMachine{}}
	args := map[string][]string{}
	servers := metav1.ListOptions{LabelSelector: "k8s-app=kube-apiserver"}
	if _, err := each(ctx, c.typed.CoreV1().Pods(metav1.NamespaceSystem).List, servers, func(pod *corev1.Pod) {
		if i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-apiserver" }); i >= 0 {
			args[pod.Spec.NodeName] = pod.Spec.Containers[i].Args
		}
	}); err != nil {
		return running, err
	}
	if _, err := each(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		running.Machines[TrimNode(node).InstanceID] = RunningMachine{node.CreationTimestamp.Time, node.Status.NodeInfo.KubeletVersion, args[node.Name]}
	}); err != nil {
		return running, err
	}
	// A server whose issuer is no HTTPS URL does not serve this.
	document, err := c.typed.Discovery().RESTClient().Get().AbsPath("/.well-known/openid-configuration").DoRaw(ctx)
	if err != nil {
		return running, ignoreUnserved(err)
	}
	var discovery struct{ Issuer string }
	err = json.Unmarshal(document, &discovery)
	running.Issuer = discovery.Issuer
	return running, err
}
