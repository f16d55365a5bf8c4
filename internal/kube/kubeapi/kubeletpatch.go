package kubeapi

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kube"
)

const patchDone = "/dev/shm/done"

//go:embed kubeletpatch.sh
var patchScript string

// kubeletPatchSet returns nil if there is none.
func (c *Client) kubeletPatchSet(ctx context.Context) (*appsv1.DaemonSet, error) {
	set, err := c.typed.AppsV1().DaemonSets(kube.KubeletPatchSet.Namespace).Get(ctx, kube.KubeletPatchSet.Name, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreGone(kube.KubeletPatchSet.Name, err)
	}
	return set, nil
}

// HasKubeletPatch implements kube.KubeletPatchReader.
func (c *Client) HasKubeletPatch(ctx context.Context) (bool, error) {
	set, err := c.kubeletPatchSet(ctx)
	return set != nil, err
}

// TryKubeletPatch implements kube.KubeletPatchReader.
func (c *Client) TryKubeletPatch(ctx context.Context) (refusal string, err error) {
	if err = c.rehearsePatch(ctx); isDenial(err) || errors.Is(err, errNoImage) {
		return err.Error(), nil
	}
	return "", err
}

// isDenial tells what the API server would answer again, such as a policy's no or a dead webhook, from its own passing trouble.
func isDenial(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || err != nil && strings.Contains(err.Error(), "webhook")
}

func (c *Client) rehearsePatch(ctx context.Context) error {
	image, err := c.imageOnEveryNode(ctx)
	if err != nil {
		return err
	}
	set, dryRun := patchSet(kube.KubeletPatch{}, image), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := c.typed.AppsV1().DaemonSets(set.Namespace).Create(ctx, set, dryRun); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.GenerateName = set.Name + "-"
	_, err = c.typed.CoreV1().Pods(set.Namespace).Create(ctx, pod, dryRun)
	return err
}

// PatchKubelets implements kube.KubeletPatchWriter.
func (c *Client) PatchKubelets(ctx context.Context, patch kube.KubeletPatch) error {
	sets := c.typed.AppsV1().DaemonSets(kube.KubeletPatchSet.Namespace)
	set, err := c.kubeletPatchSet(ctx)
	switch {
	case err != nil:
	case set == nil:
		var image string
		if image, err = c.imageOnEveryNode(ctx); err == nil {
			_, err = sets.Create(ctx, patchSet(patch, image), metav1.CreateOptions{})
		}
	case set.Spec.Template.Labels[kube.PatchLabel] != patch.Name() || isConfined(set):
		set.Spec = patchSet(patch, set.Spec.Template.Spec.Containers[0].Image).Spec
		_, err = sets.Update(ctx, set, metav1.UpdateOptions{})
	}
	return err
}

// RemoveKubeletPatch implements kube.KubeletPatchWriter.
func (c *Client) RemoveKubeletPatch(ctx context.Context) error {
	// The labels go first, because a later run looks only for the DaemonSet.
	if err := c.unlabelPatchedNodes(ctx); err != nil {
		return err
	}
	return ignoreGone(kube.KubeletPatchSet.Name, c.typed.AppsV1().DaemonSets(kube.KubeletPatchSet.Namespace).Delete(ctx, kube.KubeletPatchSet.Name, metav1.DeleteOptions{}))
}

func patchSet(patch kube.KubeletPatch, image string) *appsv1.DaemonSet {
	selector := map[string]string{"app.kubernetes.io/name": kube.KubeletPatchSet.Name}
	var noMaster corev1.NodeSelectorTerm
	for _, role := range masterRoles {
		noMaster.MatchExpressions = append(noMaster.MatchExpressions, corev1.NodeSelectorRequirement{Key: role, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	spec := corev1.PodSpec{
		HostNetwork: true, PriorityClassName: "system-node-critical", Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{noMaster},
		}}},
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(5)),
		Containers: []corev1.Container{{
			Name: "patch", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			Env: []corev1.EnvVar{{Name: "CA", Value: strings.TrimSpace(string(patch.CA))}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/usr/bin/test", "-e", patchDone}}}, PeriodSeconds: 5, TimeoutSeconds: 10,
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
	borrowShell(&spec, path.Dir(kube.KubeletCAFile), patchScript, kube.KubeletPatchSet.Name, kube.KubeletCAFile, patchDone)
	labels := map[string]string{kube.PatchLabel: patch.Name()}
	maps.Copy(labels, selector)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.KubeletPatchSet.Namespace, Name: kube.KubeletPatchSet.Name, Labels: selector},
		Spec: appsv1.DaemonSetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: selector},
			Template:       corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("100%"))}},
		},
	}
}
