package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrChanged means that an object was changed or deleted after it was read.
var ErrChanged = errors.New("it has changed since it was read")

// AddonReader reads the objects in which add-ons keep their credentials.
type AddonReader interface {
	Secret(ctx context.Context, ref Ref) (Secret, bool, error)
	// TLSSecrets lists the Secrets of the type kubernetes.io/tls in a namespace, or with "" in all of them.
	TLSSecrets(ctx context.Context, namespace string) ([]Secret, error)
	// CABundles lists the objects that tell the API server whom to trust.
	CABundles(ctx context.Context) ([]CABundles, error)
	Cilium(ctx context.Context) (Cilium, error)
	// TryWriteSecret and TryWriteCABundles are the writes as dry runs on the server.
	TryWriteSecret(ctx context.Context, secret Secret) error
	TryWriteCABundles(ctx context.Context, bundles CABundles) error
}

// AddonWriter changes what AddonReader has read. Each write may return ErrChanged.
type AddonWriter interface {
	// WriteSecret sets the fields in Data and the Annotations, and leaves any others.
	WriteSecret(ctx context.Context, secret Secret) error
	WriteCABundles(ctx context.Context, bundles CABundles) error
}

// Secret is a Secret as it was read.
type Secret struct {
	Ref
	Version     string
	Annotations map[string]string
	Data        map[string][]byte
}

// Format prints the name alone, so that no message can hold a value.
func (s Secret) Format(state fmt.State, _ rune) { fmt.Fprint(state, "Secret ", s.Ref) }

// Secret implements AddonReader.
func (c *Client) Secret(ctx context.Context, ref Ref) (Secret, bool, error) {
	secret, err := c.typed.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return Secret{}, false, ignoreGone(ref.Name, err)
	}
	return trimSecret(secret), true, nil
}

// TLSSecrets implements AddonReader.
func (c *Client) TLSSecrets(ctx context.Context, namespace string) ([]Secret, error) {
	var secrets []Secret
	_, err := each(ctx, c.typed.CoreV1().Secrets(namespace).List, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeTLS)}, func(secret *corev1.Secret) {
		secrets = append(secrets, trimSecret(secret))
	})
	return secrets, err
}

func trimSecret(secret *corev1.Secret) Secret {
	return Secret{Ref{secret.Namespace, secret.Name}, secret.ResourceVersion, secret.Annotations, secret.Data}
}

// WriteSecret implements AddonWriter.
func (c *Client) WriteSecret(ctx context.Context, secret Secret) error {
	return c.patchSecret(ctx, secret)
}

// TryWriteSecret implements AddonReader.
func (c *Client) TryWriteSecret(ctx context.Context, secret Secret) error {
	return c.patchSecret(ctx, secret, metav1.DryRunAll)
}

func (c *Client) patchSecret(ctx context.Context, secret Secret, dryRun ...string) error {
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
		return ErrChanged
	}
	return err
}
