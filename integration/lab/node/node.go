// Package node holds what simulated and real kubelets have in common.
package node

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/network"
)

// KubeletPort is where a kubelet listens on its instance's address.
const KubeletPort = 10250

// Spec is what a kubelet boots with, and keeps for life.
type Spec struct {
	// Name is the ID of the instance.
	Name, IP, Zone string
	// Version is that of Kubernetes.
	Version string
	Taints  []corev1.Taint
	// Bundle is the authorities that it trusts.
	Bundle         []byte
	Client, Server certs.Pair
	// APIName is the name that it expects in an API server's certificate.
	APIName string
	// API is the kubelet's way to the API, and Service its pods'.
	API, Service network.Dialer
	Pods         *Pods
}

// ProviderID ties the Node to its instance.
func (s Spec) ProviderID() string { return "aws:///" + s.Zone + "/" + s.Name }

// Certify gives the kubelet its certificates.
func (s *Spec) Certify(signer certs.Pair) (err error) {
	if s.Client, err = signer.Issue(certs.Subject{Name: "system:node:" + s.Name, Groups: []string{"system:nodes"}}); err != nil {
		return err
	}
	s.Server, err = signer.Issue(certs.Subject{Name: s.Name, Hosts: []string{s.Name, s.IP}, ServerOnly: true})
	return err
}

// ParseTaints reads taints written as key=value:effect.
func ParseTaints(specs []string) []corev1.Taint {
	var taints []corev1.Taint
	for _, spec := range specs {
		pair, effect, _ := strings.Cut(spec, ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return taints
}

// IsReady reports whether a Node is Ready.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// IsPodReady reports whether a pod is Ready.
func IsPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// AtOnce deletes one particular pod without a grace period.
func AtOnce(uid types.UID) metav1.DeleteOptions {
	return metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &uid}}
}
