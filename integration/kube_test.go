package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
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

// bareCRD takes a name, a group, a kind and a plural.
const bareCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Cluster
  names: {kind: %s, plural: %s}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// claimedNode takes the NodeClaim's UID.
const claimedNode = `
apiVersion: v1
kind: Node
metadata: {name: claimed, ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: claim, uid: %s}]}
`

const undeletableSecret = `
apiVersion: v1
kind: Namespace
metadata: {name: forced}
---
apiVersion: v1
kind: Secret
metadata: {name: orphan, namespace: forced, finalizers: [example.com/kept]}
`

func TestKubernetesEdgeOnUnusualObjects(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	client, ctx := kubeEdge(t, l), t.Context()
	if err := client.HoldDrift(ctx, true); err != nil {
		t.Errorf("without Karpenter: %v", err)
	}
	defineKarpenterKinds(t, l)
	apply(t, l, unusualObjects)

	holdAndReleaseDrift(t, l, client)
	readUnusualObjects(t, client)
	findEveryObjectOnAShelf(t, l, client)
	if count := must(client.Rewrite(ctx, []string{"*.karpenter.sh", "ec2nodeclasses.karpenter.k8s.aws"}))(t); count != 3 {
		t.Errorf("rewrote %d objects, want 3", count)
	}
	driftAndDeleteANodesClaim(t, l, client)
	rewriteASecretWithNoNamespace(t, l, client)
	if now := must(client.Now(ctx))(t); time.Since(now).Abs() > time.Minute {
		t.Errorf("the API server's time is %v", now)
	}
}

func apply(t *testing.T, l *labtest.Lab, manifest string) {
	t.Helper()
	l.MustRun("kubectl", "apply", "-f", tempFile(t, manifest))
}

func defineKarpenterKinds(t *testing.T, l *labtest.Lab) {
	for kind, name := range map[string]string{
		"NodePool":     "nodepools.karpenter.sh",
		"NodeClaim":    "nodeclaims.karpenter.sh",
		"EC2NodeClass": "ec2nodeclasses.karpenter.k8s.aws",
	} {
		plural, group, _ := strings.Cut(name, ".")
		apply(t, l, fmt.Sprintf(bareCRD, name, group, kind, plural))
	}
	awaitCRDs(l)
}

// awaitCRDs tries again, because kubectl wait fails at once on a CRD whose conditions are still null.
func awaitCRDs(l *labtest.Lab) {
	l.Eventually(time.Minute, func() error {
		if result := l.Run("kubectl", "wait", "--for=condition=Established", "crd", "--all"); result.ExitCode != 0 {
			return fmt.Errorf("the CRDs are not established: %s", result.Stderr)
		}
		return nil
	})
}

func holdAndReleaseDrift(t *testing.T, l *labtest.Lab, client *kubeapi.Client) {
	budgets := func() string {
		return l.MustRun("kubectl", "get", "nodepool/pool", "-o", "jsonpath={.spec.disruption.budgets}")
	}
	original := budgets()
	if err := client.Rehearse(t.Context(), kube.HoldingAllDrift); err != nil || budgets() != original {
		t.Errorf("after a dry run, the budgets are %s: %v", budgets(), err)
	}
	// A resumed run does each of them again.
	for range 2 {
		err := client.HoldDrift(t.Context(), true)
		if got := budgets(); err != nil || strings.Count(got, "Drifted") != 1 {
			t.Errorf("after holding drift, the budgets are %s: %v", got, err)
		}
	}
	for range 2 {
		err := client.HoldDrift(t.Context(), false)
		if got := budgets(); err != nil || got != original {
			t.Errorf("after releasing drift, the budgets are %s, want %s: %v", got, original, err)
		}
	}
}

func readUnusualObjects(t *testing.T, client *kubeapi.Client) {
	if got := must(client.NodePoolUserData(t.Context()))(t); string(got["pool"]) != "script" {
		t.Errorf("user data: %q", got)
	}
	if got := must(client.Karpenter(t.Context()))(t); !slices.Equal(got.APIVersions, []string{"v1"}) || len(got.Pools) != 1 || !got.Pools[0].NoDriftAtTimes || got.Pools[0].ClassIsKops {
		t.Errorf("Karpenter: %+v", got)
	}
	if got := must(client.CriticalNodes(t.Context()))(t); !slices.Equal(got, []string{"guarding"}) {
		t.Errorf("critical nodes: %v", got)
	}
	var bundles []string
	err := client.Values(t.Context(), func(value kube.Value) {
		if value.CABundle {
			bundles = append(bundles, string(value.Data))
		}
	})
	if err != nil || !slices.Equal(bundles, []string{"bundle"}) {
		t.Errorf("CA bundles: %v, %v", bundles, err)
	}
}

func driftAndDeleteANodesClaim(t *testing.T, l *labtest.Lab, client *kubeapi.Client) {
	uid := l.MustRun("kubectl", "get", "nodeclaim/claim", "-o", "jsonpath={.metadata.uid}")
	apply(t, l, fmt.Sprintf(claimedNode, uid))
	err := client.DriftNodeClaim(t.Context(), "claimed")
	if annotations := l.MustRun("kubectl", "get", "nodeclaim/claim", "-o", "jsonpath={.metadata.annotations}"); err != nil || !strings.Contains(annotations, `"karpenter.sh/nodepool-hash":"rotated"`) {
		t.Errorf("the NodeClaim has the annotations %s: %v", annotations, err)
	}
	err = client.DeleteNodeClaim(t.Context(), "claimed")
	if err != nil || l.MustRun("kubectl", "get", "nodeclaims", "-o", "name") != "" {
		t.Errorf("the NodeClaim is still there: %v", err)
	}
}

// Removing the finalizers of a stuck namespace leaves its objects behind, and nothing can update them.
func rewriteASecretWithNoNamespace(t *testing.T, l *labtest.Lab, client *kubeapi.Client) {
	apply(t, l, undeletableSecret)
	l.MustRun("kubectl", "delete", "namespace/forced", "--wait=false")
	namespaces := l.Kube.CoreV1().Namespaces()
	l.Eventually(time.Minute, func() error {
		namespace := must(namespaces.Get(t.Context(), "forced", metav1.GetOptions{}))(t)
		namespace.Spec.Finalizers = nil
		_, err := namespaces.Finalize(t.Context(), namespace, metav1.UpdateOptions{})
		return err
	})
	l.Eventually(time.Minute, func() error {
		_, err := client.Rewrite(t.Context(), []string{"secrets"})
		if err == nil {
			return errors.New("a Secret that cannot be rewritten gave no error")
		}
		if !strings.Contains(err.Error(), "forced/orphan, whose namespace is gone") {
			return err
		}
		return nil
	})
}

// kubeEdge is rotator's own Kubernetes client, as an administrator of the lab.
func kubeEdge(t *testing.T, l *labtest.Lab) *kubeapi.Client {
	cluster := operatorsCluster(t, l)
	client := must(kubeapi.NewClient(t.Context(), kube.Endpoint{Server: cluster.Server, TLSServerName: lab.APIName, ProxyURL: cluster.ProxyURL}))(t)
	ca := must(kops.ParseKeyset("kubernetes-ca", must(l.Store.Read(t.Context(), "pki/private/kubernetes-ca/keyset.yaml"))(t)))(t)
	client.UseIdentity(kube.Identity{Signer: ca.Keys[0], Roots: ca.Keys})
	return client
}
