package kubeapi

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	relayName  = "rotator-etcd-relay"
	relayLimit = 2 * time.Minute
	nobody     = 65534
)

// Relay implements kube.Writer.
func (c *Client) Relay(ctx context.Context, instanceID, address string, ports []int) (stop func(), err error) {
	node, manager, err := c.etcdManagerOn(ctx, instanceID)
	if err != nil {
		return nil, err
	}
	pod, err := relayPod(node, manager, address, ports)
	if err != nil {
		return nil, err
	}
	if err := c.clearErrands(ctx, relayName, node, errandPatience); err != nil {
		return nil, err
	}
	if pod, err = c.startErrand(ctx, pod); err != nil {
		return nil, err
	}
	return func() { c.endErrand(ctx, TrimPod(pod)) }, nil
}

// relayPod runs etcd's gateway, which passes TCP on unread.
func relayPod(node *corev1.Node, manager *corev1.Pod, address string, ports []int) (*corev1.Pod, error) {
	image := etcdImage(manager)
	if image == "" {
		return nil, errors.New("its etcd-manager pod names no image of etcd")
	}
	var containers []corev1.Container
	for _, number := range ports {
		port := strconv.Itoa(number)
		containers = append(containers, corev1.Container{
			Name: "port-" + port, Image: image,
			Command:        []string{"/usr/local/bin/etcd", "gateway", "start", "--listen-addr=127.0.0.1:" + port, "--endpoints=" + net.JoinHostPort(address, port)},
			ReadinessProbe: readyOnce(corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Host: "127.0.0.1", Port: intstr.FromInt(number)}}),
		})
	}
	pod := errand(relayName, node, relayLimit, containers...)
	pod.Spec.SecurityContext, pod.Spec.TerminationGracePeriodSeconds = &corev1.PodSecurityContext{RunAsUser: new(int64(nobody))}, new(int64(1))
	return pod, nil
}

// etcdImage finds where kOps gets etcd from: an image volume, or on older Kubernetes an init container.
func etcdImage(manager *corev1.Pod) string {
	for _, volume := range manager.Spec.Volumes {
		if volume.Image != nil && strings.HasPrefix(volume.Name, "etcd-v") {
			return volume.Image.Reference
		}
	}
	for _, container := range manager.Spec.InitContainers {
		if strings.HasPrefix(container.Name, "init-etcd-") && !strings.HasPrefix(container.Name, "init-etcd-symlinks") {
			return container.Image
		}
	}
	return ""
}
