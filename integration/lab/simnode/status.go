package simnode

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/node"
)

const (
	// These two are a real kubelet's defaults.
	heartbeatInterval = 10 * time.Second
	leaseSeconds      = 40

	heartbeatRetry = time.Second
)

func (k *Kubelet) register(ctx context.Context) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("2"),
		corev1.ResourceMemory: resource.MustParse("4Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	_, err := k.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.Name, Labels: map[string]string{
			corev1.LabelHostname:     k.Name,
			corev1.LabelOSStable:     "linux",
			corev1.LabelTopologyZone: k.Zone,
		}},
		Spec: corev1.NodeSpec{ProviderID: k.ProviderID(), Taints: k.Taints},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions:  readyConditions(),
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: k.IP},
				{Type: corev1.NodeHostName, Address: k.Name},
			},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: node.KubeletPort}},
			NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: k.version(), ContainerRuntimeVersion: "simulated://"},
		},
	}, metav1.CreateOptions{})
	return ignoreExisting(err)
}

func readyConditions() []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: now, LastTransitionTime: now,
	}}
}

// heartbeat keeps the Node alive. Like a real kubelet, it does not register again once its Node is deleted.
func (k *Kubelet) heartbeat(ctx context.Context) {
	var wait time.Duration
	for follow.Sleep(ctx, wait) {
		wait = heartbeatInterval
		if err := k.beat(ctx); err != nil && !apierrors.IsNotFound(err) {
			wait = heartbeatRetry
		}
	}
}

func (k *Kubelet) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatInterval)
	defer cancel()
	self, err := k.client.CoreV1().Nodes().Get(ctx, k.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !node.IsReady(self) {
		self.Status.Conditions = readyConditions()
		if _, err := k.client.CoreV1().Nodes().UpdateStatus(ctx, self, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	owner := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: k.Name, UID: self.UID, Controller: new(true)}}
	for _, program := range k.StaticPods {
		if err := k.createMirrorPod(ctx, program, owner); err != nil {
			return err
		}
	}
	return k.renewLease(ctx, owner)
}

func (k *Kubelet) renewLease(ctx context.Context, owner []metav1.OwnerReference) error {
	leases := k.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	spec := coordinationv1.LeaseSpec{HolderIdentity: &k.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro())}
	lease, err := leases.Get(ctx, k.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: k.Name, OwnerReferences: owner}, Spec: spec}
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	lease.Spec = spec
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

func (k *Kubelet) createMirrorPod(ctx context.Context, program string, owner []metav1.OwnerReference) error {
	name := program + "-" + k.Name
	if _, present := k.present.Load(name); present {
		return nil
	}
	_, err := k.client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            name,
			Labels:          map[string]string{"k8s-app": program},
			Annotations:     map[string]string{corev1.MirrorPodAnnotationKey: k.Name, "kubernetes.io/config.source": "file"},
			OwnerReferences: owner,
		},
		Spec: corev1.PodSpec{
			NodeName:          k.Name,
			HostNetwork:       true,
			PriorityClassName: "system-cluster-critical",
			Tolerations:       []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers:        []corev1.Container{{Name: program, Image: "registry.k8s.io/" + program + ":" + k.version()}},
		},
	}, metav1.CreateOptions{})
	return ignoreExisting(err)
}

func ignoreExisting(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
