package kubeapi

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rotator/internal/kube"
)

// A page is held in memory several times over, and each of these objects may take a MiB.
const (
	largeObjectsPerPage = 24
	definitionsPerPage  = 8 // decoded from JSON, which takes ten times the room
)

// caBundleFields are the bundles in kinds for which client-go has no types.
var caBundleFields = []struct {
	resource schema.GroupVersionResource
	path     []string
}{
	{schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, []string{"spec", "caBundle"}},
	{schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}},
}

// Values implements kube.Reader.
func (c *Client) Values(ctx context.Context, visit func(kube.Value)) error {
	fields := func(kind string, object metav1.ObjectMeta, data map[string][]byte) {
		for _, field := range slices.Sorted(maps.Keys(data)) {
			visit(kube.Value{Kind: kind, Ref: kube.Ref{Namespace: object.Namespace, Name: object.Name}, Field: field, Data: data[field]})
		}
	}
	// A Helm release is compressed history, which nothing authenticates with.
	secrets := metav1.ListOptions{Limit: largeObjectsPerPage, FieldSelector: "type!=" + string(corev1.SecretTypeServiceAccountToken) + ",type!=helm.sh/release.v1"}
	if _, err := each(ctx, c.typed.CoreV1().Secrets("").List, secrets, func(secret *corev1.Secret) {
		fields("Secret", secret.ObjectMeta, secret.Data)
	}); err != nil {
		return err
	}
	configMaps := metav1.ListOptions{Limit: largeObjectsPerPage, FieldSelector: "metadata.name!=" + kube.RootCAConfigMap + ",metadata.name!=" + kube.AggregationConfigMap}
	if _, err := each(ctx, c.typed.CoreV1().ConfigMaps("").List, configMaps, func(configMap *corev1.ConfigMap) {
		data := map[string][]byte{}
		maps.Copy(data, configMap.BinaryData)
		for field, text := range configMap.Data {
			data[field] = []byte(text)
		}
		fields("ConfigMap", configMap.ObjectMeta, data)
	}); err != nil {
		return err
	}
	if err := c.podValues(ctx, visit); err != nil {
		return err
	}
	for _, bundle := range caBundleFields {
		if _, err := each(ctx, c.dynamic.Resource(bundle.resource).List, metav1.ListOptions{Limit: definitionsPerPage}, func(object *unstructured.Unstructured) {
			encoded, _, _ := unstructured.NestedString(object.Object, bundle.path...)
			if data, _ := base64.StdEncoding.DecodeString(encoded); len(data) > 0 {
				visit(kube.Value{Kind: object.GetKind(), Ref: kube.Ref{Name: object.GetName()}, Field: "caBundle", Data: data, CABundle: true})
			}
		}); err != nil {
			return err
		}
	}
	return c.webhooks(ctx, func(hook webhook) {
		visit(kube.Value{Kind: hook.kind, Ref: kube.Ref{Name: hook.configuration}, Field: hook.name + "'s caBundle", Data: hook.client.CABundle, CABundle: true})
	})
}

type webhook struct {
	kind, configuration, name string
	client                    admissionv1.WebhookClientConfig
	policy                    *admissionv1.FailurePolicyType
}

func (c *Client) webhooks(ctx context.Context, visit func(webhook)) error {
	admission := c.typed.AdmissionregistrationV1()
	_, err := each(ctx, admission.MutatingWebhookConfigurations().List, metav1.ListOptions{}, func(config *admissionv1.MutatingWebhookConfiguration) {
		for _, hook := range config.Webhooks {
			visit(webhook{"MutatingWebhookConfiguration", config.Name, hook.Name, hook.ClientConfig, hook.FailurePolicy})
		}
	})
	if err != nil {
		return err
	}
	_, err = each(ctx, admission.ValidatingWebhookConfigurations().List, metav1.ListOptions{}, func(config *admissionv1.ValidatingWebhookConfiguration) {
		for _, hook := range config.Webhooks {
			visit(webhook{"ValidatingWebhookConfiguration", config.Name, hook.Name, hook.ClientConfig, hook.FailurePolicy})
		}
	})
	return err
}
