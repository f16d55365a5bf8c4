package kubeapi

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/kube"
)

// Secret implements kube.AddonReader.
func (c *Client) Secret(ctx context.Context, ref kube.Ref) (kube.Secret, bool, error) {
	secret, err := c.typed.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return kube.Secret{}, false, ignoreGone(ref.Name, err)
	}
	return trimSecret(secret), true, nil
}

// TLSSecrets implements kube.AddonReader.
func (c *Client) TLSSecrets(ctx context.Context, namespace string) ([]kube.Secret, error) {
	var secrets []kube.Secret
	_, err := each(ctx, c.typed.CoreV1().Secrets(namespace).List, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeTLS)}, func(secret *corev1.Secret) {
		secrets = append(secrets, trimSecret(secret))
	})
	return secrets, err
}

func trimSecret(secret *corev1.Secret) kube.Secret {
	return kube.Secret{Ref: kube.Ref{Namespace: secret.Namespace, Name: secret.Name}, Version: secret.ResourceVersion, Annotations: secret.Annotations, Data: secret.Data}
}

// WriteSecret implements kube.AddonWriter.
func (c *Client) WriteSecret(ctx context.Context, secret kube.Secret) error {
	return c.patchSecret(ctx, secret)
}

// TryWriteSecret implements kube.AddonReader.
func (c *Client) TryWriteSecret(ctx context.Context, secret kube.Secret) error {
	return c.patchSecret(ctx, secret, metav1.DryRunAll)
}

func (c *Client) patchSecret(ctx context.Context, secret kube.Secret, dryRun ...string) error {
	patch, err := json.Marshal(corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: secret.Version, Annotations: secret.Annotations}, Data: secret.Data,
	})
	if err != nil {
		return err
	}
	_, err = c.typed.CoreV1().Secrets(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	return withoutValues(orChanged(secret.Name, err))
}

func orChanged(name string, err error) error {
	if apierrors.IsConflict(err) || isGone(name, err) {
		return kube.ErrChanged
	}
	return err
}
