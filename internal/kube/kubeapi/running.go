package kubeapi

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

// Running implements kube.Reader.
func (c *Client) Running(ctx context.Context) (kube.Running, error) {
	running := kube.Running{Machines: map[string]kube.RunningMachine{}}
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
		running.Machines[TrimNode(node).InstanceID] = kube.RunningMachine{JoinedAt: node.CreationTimestamp.Time, KubeletVersion: node.Status.NodeInfo.KubeletVersion, APIServerArgs: args[node.Name]}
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
