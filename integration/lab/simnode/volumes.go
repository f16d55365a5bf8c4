package simnode

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const rootCAConfigMap = "kube-root-ca.crt"

// credentials are what a pod reads when it starts.
type credentials struct {
	ca, token []byte
	// secret names the token Secret that the token came from, if any.
	secret string
}

// mount fetches, with the node's own certificate, everything that a pod's volumes hold.
// A token Secret's content wins over a projected token, since a pod would not mount one for nothing.
func (k *Kubelet) mount(ctx context.Context, pod *corev1.Pod) (credentials, error) {
	var held credentials
	for _, source := range volumeSources(pod) {
		var err error
		var optional *bool
		switch {
		case source.Secret != nil:
			err, optional = k.readSecret(ctx, pod, source.Secret.Name, &held), source.Secret.Optional
		case source.ConfigMap != nil:
			err, optional = k.readConfigMap(ctx, pod, source.ConfigMap.Name, &held), source.ConfigMap.Optional
		case source.ServiceAccountToken != nil:
			err = k.requestToken(ctx, pod, source.ServiceAccountToken, &held)
		}
		excused := apierrors.IsNotFound(err) && optional != nil && *optional
		if err != nil && !excused {
			return held, err
		}
	}
	return held, nil
}

// volumeSources lists plain volumes as if they were projected.
func volumeSources(pod *corev1.Pod) []corev1.VolumeProjection {
	var sources []corev1.VolumeProjection
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Projected != nil:
			sources = append(sources, volume.Projected.Sources...)
		case volume.Secret != nil:
			sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: volume.Secret.SecretName}, Optional: volume.Secret.Optional,
			}})
		case volume.ConfigMap != nil:
			sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: volume.ConfigMap.LocalObjectReference, Optional: volume.ConfigMap.Optional,
			}})
		}
	}
	return sources
}

func (k *Kubelet) readSecret(ctx context.Context, pod *corev1.Pod, name string, held *credentials) error {
	secret, err := k.client.CoreV1().Secrets(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || secret.Type != corev1.SecretTypeServiceAccountToken {
		return err
	}
	token := secret.Data[corev1.ServiceAccountTokenKey]
	if len(token) == 0 {
		return fmt.Errorf("the Secret %s has no token yet", name)
	}
	*held = credentials{ca: secret.Data[corev1.ServiceAccountRootCAKey], token: token, secret: name}
	return nil
}

func (k *Kubelet) readConfigMap(ctx context.Context, pod *corev1.Pod, name string, held *credentials) error {
	configMap, err := k.client.CoreV1().ConfigMaps(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil && name == rootCAConfigMap && held.secret == "" {
		held.ca = []byte(configMap.Data[corev1.ServiceAccountRootCAKey])
	}
	return err
}

func (k *Kubelet) requestToken(ctx context.Context, pod *corev1.Pod, source *corev1.ServiceAccountTokenProjection, held *credentials) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if source.Audience != "" {
		request.Spec.Audiences = []string{source.Audience}
	}
	issued, err := k.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err == nil && source.Audience == "" && held.secret == "" {
		held.token = []byte(issued.Status.Token)
	}
	return err
}
