package kubeapi

import (
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func TestEachCABundleIsFoundWithItsServer(t *testing.T) {
	const bundle = "caBundle: eA==, service: {name: hook, namespace: ns}"
	for manifest, want := range map[string]map[string]string{
		"spec: {" + bundle + "}": {"/spec/caBundle": "hook.ns.svc"},
		"spec: {conversion: {webhook: {clientConfig: {" + bundle + "}}}}":                                   {"/spec/conversion/webhook/clientConfig/caBundle": "hook.ns.svc"},
		"webhooks: [{clientConfig: {}}, {clientConfig: {caBundle: eA==, url: 'https://a.example:8443/b'}}]": {"/webhooks/1/clientConfig/caBundle": "a.example"},
	} {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object.Object); err != nil {
			t.Fatal(err)
		}
		got := caBundlesOf(schema.GroupVersionResource{}, &object)
		for pointer := range want {
			if len(got.Fields) != 1 || string(got.Fields[pointer]) != "x" || !maps.Equal(got.Hosts, want) {
				t.Errorf("%s has %q for %v", manifest, got.Fields, got.Hosts)
			}
		}
	}
}
