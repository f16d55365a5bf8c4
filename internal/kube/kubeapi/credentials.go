package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

const (
	clientCAField        = "client-ca-file"
	requestHeaderCAField = "requestheader-client-ca-file"
	lastUsedLabel        = "kubernetes.io/legacy-token-last-used"
	sampleWait           = 20 * time.Second
)

var sampleSecret = kube.SamplingAToken.Ref

// RootCAs implements kube.Reader.
func (c *Client) RootCAs(ctx context.Context) (map[string][]byte, error) {
	bundles := map[string][]byte{}
	_, err := each(ctx, c.typed.CoreV1().Namespaces().List, metav1.ListOptions{FieldSelector: "status.phase=Active"}, func(namespace *corev1.Namespace) {
		bundles[namespace.Name] = nil
	})
	if err != nil {
		return nil, err
	}
	_, err = each(ctx, c.typed.CoreV1().ConfigMaps("").List, metav1.ListOptions{FieldSelector: "metadata.name=" + kube.RootCAConfigMap}, func(published *corev1.ConfigMap) {
		if _, active := bundles[published.Namespace]; active {
			bundles[published.Namespace] = []byte(published.Data[corev1.ServiceAccountRootCAKey])
		}
	})
	return bundles, err
}

// TokenSecrets implements kube.Reader.
func (c *Client) TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error) {
	var secrets []kube.TokenSecret
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	_, err := each(ctx, c.typed.CoreV1().Secrets("").List, options, func(secret *corev1.Secret) {
		if trimmed := trimTokenSecret(secret); trimmed.Ref != sampleSecret {
			secrets = append(secrets, trimmed)
		}
	})
	return secrets, err
}

// TokenSecret implements kube.Reader.
func (c *Client) TokenSecret(ctx context.Context, ref kube.Ref) (kube.TokenSecret, bool, error) {
	secret, err := c.typed.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || secret.Type != corev1.SecretTypeServiceAccountToken {
		return kube.TokenSecret{}, false, ignoreGone(ref.Name, err)
	}
	return trimTokenSecret(secret), true, nil
}

func trimTokenSecret(secret *corev1.Secret) kube.TokenSecret {
	return kube.TokenSecret{
		Ref: kube.Ref{Namespace: secret.Namespace, Name: secret.Name}, LastUsed: secret.Labels[lastUsedLabel],
		Token: string(secret.Data[corev1.ServiceAccountTokenKey]), CA: secret.Data[corev1.ServiceAccountRootCAKey],
	}
}

// ReissueToken implements kube.Writer.
func (c *Client) ReissueToken(ctx context.Context, ref kube.Ref) error { return c.emptyToken(ctx, ref) }

func (c *Client) emptyToken(ctx context.Context, ref kube.Ref, dryRun ...string) error {
	_, err := c.typed.CoreV1().Secrets(ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, []byte(`{"data":{"token":null}}`), metav1.PatchOptions{DryRun: dryRun})
	return withoutValues(ignoreGone(ref.Name, err))
}

// withoutValues drops the API server's own words about a Secret, in which a webhook or a policy may quote it.
func withoutValues(err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return err
	}
	cause := "see whether an admission webhook, a policy or a quota refuses it"
	if strings.Contains(status.ErrStatus.Message, "field is immutable") {
		cause = "the Secret is immutable"
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: status.ErrStatus.Code, Reason: status.ErrStatus.Reason,
		Message: fmt.Sprintf("the API server answered %d: %s", status.ErrStatus.Code, cause),
	}}
}

// SampleToken implements kube.Writer.
func (c *Client) SampleToken(ctx context.Context) (string, error) {
	if err := c.removeSample(ctx); err != nil { // a killed run may have left one
		return "", err
	}
	err := c.createSample(ctx)
	var sample kube.TokenSecret
	for deadline := time.Now().Add(sampleWait); err == nil && sample.Token == ""; {
		if time.Now().After(deadline) {
			err = errors.New("kube-controller-manager does not fill token Secrets")
		} else if err = wait.Sleep(ctx, 100*time.Millisecond); err == nil {
			sample, _, err = c.TokenSecret(ctx, sampleSecret)
		}
	}
	return sample.Token, errors.Join(err, c.removeSample(ctx))
}

func (c *Client) removeSample(ctx context.Context) error {
	return ignoreGone(sampleSecret.Name, c.typed.CoreV1().Secrets(sampleSecret.Namespace).Delete(ctx, sampleSecret.Name, metav1.DeleteOptions{}))
}

func (c *Client) createSample(ctx context.Context, dryRun ...string) error {
	_, err := c.typed.CoreV1().Secrets(sampleSecret.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: sampleSecret.Name, Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}},
		Type:       corev1.SecretTypeServiceAccountToken,
	}, metav1.CreateOptions{DryRun: dryRun})
	return err
}

// Aggregation implements kube.Reader.
func (c *Client) Aggregation(ctx context.Context) (kube.Aggregation, error) {
	published, err := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, kube.AggregationConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return kube.Aggregation{}, errors.New("no API server has published kube-system/" + kube.AggregationConfigMap)
	}
	if err != nil {
		return kube.Aggregation{}, err
	}
	return kube.Aggregation{ClientCAs: []byte(published.Data[clientCAField]), RequestHeaderCAs: []byte(published.Data[requestHeaderCAField]), Version: published.ResourceVersion}, nil
}

// SetAggregation implements kube.Writer.
func (c *Client) SetAggregation(ctx context.Context, aggregation kube.Aggregation) error {
	patch, err := json.Marshal(map[string]map[string]string{
		"metadata": {"resourceVersion": aggregation.Version},
		"data":     {clientCAField: string(aggregation.ClientCAs), requestHeaderCAField: string(aggregation.RequestHeaderCAs)},
	})
	if err == nil {
		_, err = c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, kube.AggregationConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
