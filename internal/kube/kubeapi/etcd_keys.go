package kubeapi

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

const keysErrand = "rotator-etcd-keys"

//go:embed etcd_keys.sh
var takeKeysScript string

// TakeEtcdKeys implements kube.Writer.
func (c *Client) TakeEtcdKeys(ctx context.Context, instanceID string, hold time.Duration) error {
	node, manager, err := c.etcdManagerOn(ctx, instanceID)
	if err != nil {
		return err
	}
	earlier, err := c.errands(ctx, keysErrand, node)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(earlier, kube.Pod.Serving); i >= 0 {
		if now, err := c.Now(ctx); err != nil || now.Sub(earlier[i].ReadyAt) < hold/2 {
			return err
		}
	}
	// An older pod has the keys, and would put them back behind this one.
	if err := c.clearErrands(ctx, keysErrand, node, hold+errandPatience); err != nil {
		return err
	}
	_, err = c.startErrand(ctx, keysPod(node, manager, hold))
	return err
}

// CanTakeEtcdKeys implements kube.Reader.
func (c *Client) CanTakeEtcdKeys(ctx context.Context, instanceID string) error {
	node, manager, err := c.etcdManagerOn(ctx, instanceID)
	if err == nil {
		_, err = c.typed.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, keysPod(node, manager, time.Minute), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	return err
}

// keysPod borrows the machine's shell, since etcd-manager's image has none.
func keysPod(node *corev1.Node, manager *corev1.Pod, hold time.Duration) *corev1.Pod {
	pod := errand(keysErrand, node, hold+2*errandPatience, corev1.Container{
		Name: "take", Image: manager.Spec.Containers[0].Image,
		ReadinessProbe: readyOnce(corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/usr/bin/test", "-e", "/dev/shm/taken"}}}),
	})
	borrowShell(&pod.Spec, "/mnt", takeKeysScript, keysErrand, "/mnt", "/dev/shm", strconv.Itoa(int(hold.Seconds())))
	// Whoever deletes the pod must not cut it off before it has put the keys back.
	pod.Spec.TerminationGracePeriodSeconds = new(int64((hold + errandPatience).Seconds()))
	return pod
}
