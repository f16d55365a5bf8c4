package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/internal/kops"
	"rotator/internal/kube"
)

// These are the reads and writes that the lab's own cluster gives no occasion for.
// Karpenter's kinds are bare CRDs here: its controller does not run.
const unusualObjects = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: pool}
spec:
  disruption: {budgets: [{nodes: "10%"}, {nodes: "0", schedule: "@daily", duration: 1h}]}
  template: {spec: {nodeClassRef: {name: class}}}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: class}
spec: {userData: script}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: claim}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- {name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: YnVuZGxl, service: {namespace: default, name: guard}}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: guard, namespace: default, labels: {kubernetes.io/service-name: guard}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1], nodeName: guarding}]
`

func TestKubernetesEdgeOnUnusualObjects(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	apply := func(manifest string) {
		path := filepath.Join(t.TempDir(), "manifest.yaml")
		if err := os.WriteFile(path, []byte(manifest), 0o600); err != nil {
			t.Fatal(err)
		}
		l.MustRun("kubectl", "apply", "-f", path)
	}
	client, ctx := kubeEdge(t, l), t.Context()
	if err := client.HoldDrift(ctx, true); err != nil {
		t.Errorf("without Karpenter: %v", err)
	}
	for kind, name := range map[string]string{"NodePool": "nodepools.karpenter.sh", "NodeClaim": "nodeclaims.karpenter.sh", "EC2NodeClass": "ec2nodeclasses.karpenter.k8s.aws"} {
		plural, group, _ := strings.Cut(name, ".")
		apply(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + name + `}, spec: {group: ` + group + `, scope: Cluster, names: {kind: ` + kind + `, plural: ` + plural + `},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	}
	l.MustRun("kubectl", "wait", "--for=condition=Established", "crd", "--all")
	apply(unusualObjects)

	budgets := func() string {
		return l.MustRun("kubectl", "get", "nodepool/pool", "-o", "jsonpath={.spec.disruption.budgets}")
	}
	original := budgets()
	for _, hold := range []bool{true, true, false, false} {
		err := client.HoldDrift(ctx, hold)
		if got := budgets(); err != nil || hold && strings.Count(got, "Drifted") != 1 || !hold && got != original {
			t.Errorf("hold %v: the budgets are %s: %v", hold, got, err)
		}
	}
	if got := must(client.NodePoolUserData(ctx))(t); string(got["pool"]) != "script" {
		t.Errorf("user data: %q", got)
	}
	if got := must(client.CriticalNodes(ctx))(t); !slices.Equal(got, []string{"guarding"}) {
		t.Errorf("critical nodes: %v", got)
	}
	var bundles []string
	err := client.Values(ctx, func(value kube.Value) {
		if value.CABundle {
			bundles = append(bundles, string(value.Data))
		}
	})
	if err != nil || !slices.Equal(bundles, []string{"bundle"}) {
		t.Errorf("CA bundles: %v, %v", bundles, err)
	}
	if count := must(client.Rewrite(ctx, []string{"*.karpenter.sh", "ec2nodeclasses.karpenter.k8s.aws"}))(t); count != 3 {
		t.Errorf("rewrote %d objects, want 3", count)
	}

	uid := l.MustRun("kubectl", "get", "nodeclaim/claim", "-o", "jsonpath={.metadata.uid}")
	apply("apiVersion: v1\nkind: Node\nmetadata: {name: claimed, ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: claim, uid: " + uid + "}]}")
	if err := client.DeleteNodeClaim(ctx, "claimed"); err != nil || l.MustRun("kubectl", "get", "nodeclaims", "-o", "name") != "" {
		t.Errorf("the NodeClaim is still there: %v", err)
	}
	apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: forced}\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: orphan, namespace: forced, finalizers: [example.com/kept]}")
	l.MustRun("kubectl", "delete", "namespace/forced", "--wait=false")
	l.Eventually(time.Minute, func() error {
		namespace := must(l.Kube.CoreV1().Namespaces().Get(ctx, "forced", metav1.GetOptions{}))(t)
		namespace.Spec.Finalizers = nil
		_, err := l.Kube.CoreV1().Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})
		return err
	})
	l.Eventually(time.Minute, func() error {
		if _, err := client.Rewrite(ctx, []string{"secrets"}); err == nil || !strings.Contains(err.Error(), "forced/orphan, whose namespace is gone") {
			return fmt.Errorf("a Secret that cannot be rewritten gave %w", err)
		}
		return nil
	})
	if now := must(client.Now(ctx))(t); time.Since(now).Abs() > time.Minute {
		t.Errorf("the API server's time is %v", now)
	}
}

func kubeEdge(t *testing.T, l *labtest.Lab) *kube.Client {
	kubeconfig := must(clientcmd.LoadFromFile(l.Dir.Kubeconfig()))(t)
	cluster := kubeconfig.Clusters[kubeconfig.Contexts[lab.ClusterName].Cluster]
	client := must(kube.NewClient(t.Context(), kube.Endpoint{Server: cluster.Server, TLSServerName: lab.APIName, ProxyURL: cluster.ProxyURL}))(t)
	ca := must(kops.ParseKeyset("kubernetes-ca", must(l.Store.Read(t.Context(), "pki/private/kubernetes-ca/keyset.yaml"))(t)))(t)
	client.UseIdentity(kube.Identity{Signer: ca.Keys[0], Roots: ca.Keys})
	return client
}
