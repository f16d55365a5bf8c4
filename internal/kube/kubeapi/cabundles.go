package kubeapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/kube"
)

// CABundles implements kube.AddonReader.
func (c *Client) CABundles(ctx context.Context) ([]kube.CABundles, error) {
	resources := []schema.GroupVersionResource{
		admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
		admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
	}
	for _, field := range caBundleFields {
		resources = append(resources, field.resource)
	}
	var found []kube.CABundles
	for _, resource := range resources {
		if _, err := each(ctx, c.dynamic.Resource(resource).List, metav1.ListOptions{Limit: definitionsPerPage}, func(object *unstructured.Unstructured) {
			if bundles := caBundlesOf(resource, object); len(bundles.Fields) > 0 {
				found = append(found, bundles)
			}
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func caBundlesOf(resource schema.GroupVersionResource, object *unstructured.Unstructured) kube.CABundles {
	bundles := kube.CABundles{
		Kind: object.GetKind(), Name: object.GetName(), Version: object.GetResourceVersion(), Resource: resource,
		Fields: map[string][]byte{}, Hosts: map[string]string{},
	}
	read := func(pointer string, parent map[string]any, path ...string) {
		encoded, _, _ := unstructured.NestedString(parent, path...)
		if data, _ := base64.StdEncoding.DecodeString(encoded); len(data) > 0 {
			pointer += "/" + strings.Join(path, "/")
			bundles.Fields[pointer], bundles.Hosts[pointer] = data, hostBeside(parent, path)
		}
	}
	for _, field := range caBundleFields {
		read("", object.Object, field.path...)
	}
	hooks, _, _ := unstructured.NestedSlice(object.Object, "webhooks")
	for i, hook := range hooks {
		fields, _ := hook.(map[string]any)
		read(fmt.Sprint("/webhooks/", i), fields, "clientConfig", "caBundle")
	}
	return bundles
}

// hostBeside reads the Service or the URL that stands next to a bundle.
func hostBeside(parent map[string]any, bundle []string) string {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(parent, slices.Concat(bundle[:len(bundle)-1], path)...)
		return value
	}
	if service := text("service", "name"); service != "" {
		return service + "." + text("service", "namespace") + ".svc"
	}
	address, err := url.Parse(text("url"))
	if err != nil {
		return ""
	}
	return address.Hostname()
}

// WriteCABundles implements kube.AddonWriter.
func (c *Client) WriteCABundles(ctx context.Context, bundles kube.CABundles) error {
	return c.patchCABundles(ctx, bundles)
}

// TryWriteCABundles implements kube.AddonReader.
func (c *Client) TryWriteCABundles(ctx context.Context, bundles kube.CABundles) error {
	return c.patchCABundles(ctx, bundles, metav1.DryRunAll)
}

func (c *Client) patchCABundles(ctx context.Context, bundles kube.CABundles, dryRun ...string) error {
	replace := func(pointer, value string) map[string]string {
		return map[string]string{"op": "replace", "path": pointer, "value": value}
	}
	// The server refuses an earlier version, in which a webhook may have had another place in the list.
	operations := []map[string]string{replace("/metadata/resourceVersion", bundles.Version)}
	for pointer, bundle := range bundles.Fields {
		operations = append(operations, replace(pointer, base64.StdEncoding.EncodeToString(bundle)))
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	_, err = c.dynamic.Resource(bundles.Resource).Patch(ctx, bundles.Name, types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	return orChanged(bundles.Name, err)
}
