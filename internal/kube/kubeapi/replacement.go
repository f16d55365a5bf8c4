package kubeapi

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"rotator/internal/kinds"
	"rotator/internal/kube"
)

// rehearseReplacement creates, as a dry run, the pod that a controller would make in place of this one.
func (c *Client) rehearseReplacement(ctx context.Context, ref kube.Ref, workload kube.Workload) error {
	pods := c.typed.CoreV1().Pods(ref.Namespace)
	old, err := pods.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return ignoreGone(ref.Name, err)
	}
	template, err := c.templateOf(ctx, workload)
	if err != nil {
		return ignoreGone(workload.Name, err)
	}
	_, err = pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: workload.Name + "-", Labels: old.Labels, Annotations: template.Annotations, OwnerReferences: old.OwnerReferences},
		Spec:       template.Spec,
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsForbidden(err) && quotaIsJustFull(err.Error()) {
		return nil
	}
	return err
}

func (c *Client) templateOf(ctx context.Context, workload kube.Workload) (corev1.PodTemplateSpec, error) {
	kind := kinds.Kind(workload.Kind)
	if !slices.Contains(kinds.BuiltIn, kind) {
		return corev1.PodTemplateSpec{}, fmt.Errorf("the pod template of %s is not known", workload.Title())
	}
	object, _ := kind.Empty()
	err := c.typed.CoreV1().RESTClient().Get().AbsPath(kind.Path(workload.Namespace)).Name(workload.Name).Do(ctx).Into(object)
	if set, is := object.(*appsv1.StatefulSet); is {
		return withClaims(set.Spec.Template, set.Spec.VolumeClaimTemplates), err
	}
	_, template := kinds.Of(object)
	return ptr.Deref(template, corev1.PodTemplateSpec{}), err
}

// withClaims adds the volumes that a StatefulSet gives each pod, in place of any of the same names.
func withClaims(template corev1.PodTemplateSpec, claims []corev1.PersistentVolumeClaim) corev1.PodTemplateSpec {
	var volumes []corev1.Volume
	claimed := map[string]bool{}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		volumes, claimed[claim.Name] = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: source}), true
	}
	for _, volume := range template.Spec.Volumes {
		if !claimed[volume.Name] {
			volumes = append(volumes, volume)
		}
	}
	template.Spec.Volumes = volumes
	return template
}

// The API server gives a quota's figures only in words.
var exceededQuota = regexp.MustCompile(`exceeded quota: .*, used: (\S+), limited: (\S+)`)

// quotaIsJustFull reports whether a refusal is a quota's that has room again once the old pod is gone.
func quotaIsJustFull(refusal string) bool {
	match := exceededQuota.FindStringSubmatch(refusal)
	if match == nil {
		return false
	}
	limits := quantities(match[2])
	for name, used := range quantities(match[1]) {
		if used.Cmp(limits[name]) > 0 {
			return false
		}
	}
	return true
}

// quantities reads a list such as pods=3,requests.cpu=500m.
func quantities(list string) map[string]resource.Quantity {
	read := map[string]resource.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(pair, "=")
		read[name], _ = resource.ParseQuantity(value) // the API server wrote it
	}
	return read
}
