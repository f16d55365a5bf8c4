package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

// An errand is a short-lived pod of rotator's on a master, beside etcd-manager. It runs an image that is there already.

const (
	errandPatience = 30 * time.Second
	errandPoll     = 200 * time.Millisecond
)

// etcdManagerOn returns a master's Node, and the pod of its main etcd cluster.
func (c *Client) etcdManagerOn(ctx context.Context, instanceID string) (*corev1.Node, *corev1.Pod, error) {
	node, err := c.masterNode(ctx, instanceID)
	if err != nil {
		return nil, nil, err
	}
	if !TrimNode(node).Ready {
		return nil, nil, errors.New("its Node is not ready")
	}
	pods, err := c.typed.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=etcd-manager-main", FieldSelector: "spec.nodeName=" + node.Name})
	if err != nil {
		return nil, nil, err
	}
	for i := range pods.Items {
		// Only the machine itself makes mirror pods, so nobody else chooses the image.
		if _, mirror := pods.Items[i].Annotations[corev1.MirrorPodAnnotationKey]; mirror {
			return node, &pods.Items[i], nil
		}
	}
	return nil, nil, errors.New("it runs no etcd-manager pod")
}

// errand makes a pod that its Node owns, so that no drain waits for it and it goes when the Node does.
func errand(name string, node *corev1.Node, limit time.Duration, containers ...corev1.Container) *corev1.Pod {
	for i := range containers {
		containers[i].ImagePullPolicy, containers[i].TerminationMessagePolicy = corev1.PullNever, corev1.TerminationMessageFallbackToLogsOnError
		containers[i].SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceSystem, GenerateName: name + "-", Labels: map[string]string{"app.kubernetes.io/name": name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: node.Name, HostNetwork: true, Containers: containers, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(limit.Seconds())),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		},
	}
}

// readyOnce is a probe that the kubelet answers within a second.
func readyOnce(handler corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 5}
}

// startErrand returns once the pod is ready. It deletes one that does not get there.
func (c *Client) startErrand(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	pods := c.typed.CoreV1().Pods(pod.Namespace)
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(errandPatience); err == nil; {
		if now, unread := pods.Get(ctx, pod.Name, metav1.GetOptions{}); unread == nil {
			pod = now
		}
		switch state := TrimPod(pod); {
		case state.Ready:
			return pod, nil
		case state.Finished || strings.HasPrefix(state.Trouble, "Err") || time.Now().After(deadline):
			err = fmt.Errorf("pod %s did not get ready: %s", state, troubleOf(pod))
		default:
			err = wait.Sleep(ctx, errandPoll)
		}
	}
	c.endErrand(ctx, TrimPod(pod))
	return nil, err
}

const endErrandLimit = 5 * time.Second

// endErrand outlives an interrupt. If it fails, the pod's own deadline ends it.
func (c *Client) endErrand(ctx context.Context, pod kube.Pod) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endErrandLimit)
	defer cancel()
	_ = c.DeletePod(ctx, pod)
}

func troubleOf(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil {
			return cmp.Or(strings.TrimSpace(ended.Message), ended.Reason)
		}
	}
	return cmp.Or(pod.Status.Message, TrimPod(pod).Trouble, "it is "+string(pod.Status.Phase))
}

func (c *Client) errands(ctx context.Context, name string, node *corev1.Node) (pods []kube.Pod, err error) {
	options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + name, FieldSelector: "spec.nodeName=" + node.Name}
	_, err = each(ctx, c.typed.CoreV1().Pods(metav1.NamespaceSystem).List, options, func(pod *corev1.Pod) { pods = append(pods, TrimPod(pod)) })
	return pods, err
}

// clearErrands deletes what a run that was killed left on a Node, and waits until none of it runs.
func (c *Client) clearErrands(ctx context.Context, name string, node *corev1.Node, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; {
		pods, err := c.errands(ctx, name, node)
		if err != nil {
			return err
		}
		running := ""
		for _, pod := range pods {
			if !pod.Terminating {
				c.endErrand(ctx, pod)
			}
			if !pod.Finished {
				running = pod.String()
			}
		}
		switch {
		case running == "":
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("the earlier pod %s does not end", running)
		}
		if err := wait.Sleep(ctx, errandPoll); err != nil {
			return err
		}
	}
}
