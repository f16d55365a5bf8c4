package integration

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"rotator/integration/lab/labtest"
)

// ciliumObjects takes the key.
const ciliumObjects = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: cilium-ipsec-keys, namespace: kube-system}, stringData: {keys: %q}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: cilium-config, namespace: kube-system}, data: {enable-ipsec: "true", ipsec-key-rotation-duration: 3s}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ciliumnodes.cilium.io}
  spec:
    group: cilium.io
    scope: Cluster
    names: {kind: CiliumNode, plural: ciliumnodes}
    versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: cilium, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: cilium}}
    template:
      metadata: {labels: {k8s-app: cilium}}
      spec:
        automountServiceAccountToken: false
        tolerations: [{operator: Exists}]
        containers: [{name: cilium-agent, image: cilium}]
`

// simulateCilium has each Node report the ID of the key in Cilium's Secret, as its agent would.
func simulateCilium(t *testing.T, l *labtest.Lab, key string) {
	apply(t, l, fmt.Sprintf(ciliumObjects, key))
	awaitCRDs(l)
	reports := must(dynamic.NewForConfig(l.Admin))(t).Resource(schema.GroupVersionResource{Group: "cilium.io", Version: "v2", Resource: "ciliumnodes"})
	report := func(ctx context.Context) error {
		key, err := ipsecKeyInSecret(ctx, l)
		if err != nil {
			return err
		}
		id, _ := strconv.ParseInt(strings.Fields(key)[0], 10, 64)
		agents, err := l.Kube.CoreV1().Pods("kube-system").List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=cilium", FieldSelector: "status.phase=Running"})
		if err != nil {
			return err
		}
		for _, agent := range agents.Items {
			node := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "cilium.io/v2", "kind": "CiliumNode", "metadata": map[string]any{"name": agent.Spec.NodeName},
				"spec": map[string]any{"encryption": map[string]any{"key": id}},
			}}
			if _, err := reports.Apply(ctx, node.GetName(), node, metav1.ApplyOptions{FieldManager: "agent"}); err != nil {
				return err
			}
		}
		return nil
	}
	l.MustRun("kubectl", "rollout", "status", "-n", "kube-system", "daemonset/cilium", "--timeout=1m")
	l.Eventually(time.Minute, func() error { return report(t.Context()) })
	repeat(t, time.Second, func(ctx context.Context) {
		_ = report(ctx) // the API is away while its only master is replaced
	})
}

func ipsecKeyInSecret(ctx context.Context, l *labtest.Lab) (string, error) {
	secret, err := l.Kube.CoreV1().Secrets("kube-system").Get(ctx, "cilium-ipsec-keys", metav1.GetOptions{})
	return string(secret.Data["keys"]), err
}

// ipsecKeyInUse fails unless Cilium, kOps and the manifest that masters would apply have one key.
func ipsecKeyInUse(t *testing.T, l *labtest.Lab) string {
	t.Helper()
	key := must(ipsecKeyInSecret(t.Context(), l))(t)
	manifest := strings.Join(strings.Fields(string(must(l.Store.Read(t.Context(), "addons/networking.cilium.io/k8s-1.16-v1.15.yaml"))(t))), " ")
	if string(must(l.Store.Secret(t.Context(), "ciliumpassword"))(t)) != "keys: "+key+"\n" || !strings.Contains(manifest, "stringData: keys: "+key) {
		t.Error("the kOps secret or Cilium's manifest has another key than Cilium's Secret")
	}
	return key
}
