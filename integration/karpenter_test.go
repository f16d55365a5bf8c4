package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/follow"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/node"
	"rotator/internal/kube/kubeapi"
)

// karpenterVariable names a folder with Karpenter's kwok build, as `karpenter`, and its CRDs in crds/.
const karpenterVariable = "ROTATOR_TEST_KARPENTER"

// karpenterRounds outlasts two of the rounds in which Karpenter looks for nodes to disrupt.
const karpenterRounds = 25 * time.Second

const kwokPool = `
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: class}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: pool}
spec:
  disruption: {consolidateAfter: Never}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: class}
      requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 100m}}}]}
`

// Karpenter's own controllers run here, with the provider whose nodes are objects only.
func TestRealKarpenterDoesWhatTheModelAssumes(t *testing.T) {
	folder := os.Getenv(karpenterVariable)
	if folder == "" {
		t.Skipf("needs a real Karpenter: set %s (docs/lab.md)", karpenterVariable)
	}
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	client, ctx := kubeEdge(t, l), t.Context()
	l.MustRun("kubectl", "create", "-f", filepath.Join(folder, "crds"))
	awaitCRDs(l)
	apply(t, l, kwokPool)
	karpenter := l.Command(filepath.Join(folder, "karpenter"))
	karpenter.Env = append(karpenter.Env, "KUBECONFIG="+l.Dir.AdminKubeconfig(), "DISABLE_LEADER_ELECTION=true")
	succeed := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	succeed(karpenter.Start())
	var booting atomic.Bool
	go playKubelets(ctx, l, &booting)
	claims := func(field string) []string {
		return strings.Fields(l.MustRun("kubectl", "get", "nodeclaims", "-o", "jsonpath={.items[*]."+field+"}"))
	}
	first := awaitWebOnAnother(t, l, "")

	t.Log("while drift is held, a drifted node stays")
	succeed(client.HoldDrift(ctx, true))
	succeed(client.DriftNodeClaim(ctx, first))
	l.MustRun("kubectl", "wait", "--for=condition=Drifted", "nodeclaims", "--all")
	time.Sleep(karpenterRounds)
	if got := claims("metadata.name"); len(got) != 1 {
		t.Fatalf("the NodeClaims are %v", got)
	}

	t.Log("once it is released, the pod stays until its new node is ready")
	booting.Store(true)
	succeed(client.HoldDrift(ctx, false))
	l.Eventually(time.Minute, func() error {
		if got := claims("status.nodeName"); len(got) != 2 {
			return fmt.Errorf("the nodes are %v", got)
		}
		return nil
	})
	time.Sleep(karpenterRounds)
	if serving := awaitWebOnAnother(t, l, ""); serving != first {
		t.Fatalf("the pod left for %s", serving)
	}
	if got := kubeapi.TrimNode(must(l.Kube.CoreV1().Nodes().Get(ctx, first, metav1.GetOptions{}))(t)); !got.Disrupted {
		t.Errorf("while it is being replaced, it reads as %+v", got)
	}
	booting.Store(false)
	second := awaitWebOnAnother(t, l, first)

	t.Log("a deleted NodeClaim goes although drift is held")
	succeed(client.HoldDrift(ctx, true))
	succeed(client.DeleteNodeClaim(ctx, second))
	third := awaitWebOnAnother(t, l, second)
	l.Eventually(time.Minute, func() error {
		if got := claims("status.nodeName"); !slices.Equal(got, []string{third}) {
			return fmt.Errorf("the nodes are %v", got)
		}
		return nil
	})
}

// awaitWebOnAnother returns the node on which the pod serves, once that is not this one.
func awaitWebOnAnother(t *testing.T, l *labtest.Lab, than string) (name string) {
	t.Helper()
	l.Eventually(time.Minute, func() error {
		for _, pod := range must(l.Kube.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}))(t).Items {
			if node.IsPodReady(&pod) && pod.DeletionTimestamp == nil && pod.Spec.NodeName != than {
				name = pod.Spec.NodeName
				return nil
			}
		}
		return fmt.Errorf("no pod serves on a node other than %q", than)
	})
	return name
}

// playKubelets makes Karpenter's Nodes and their pods ready, except new Nodes while they are booting.
// It drops errors, because its next round tries again.
func playKubelets(ctx context.Context, l *labtest.Lab, booting *atomic.Bool) {
	api := l.Kube.CoreV1()
	for follow.Sleep(ctx, follow.Pace) {
		nodes, nodesErr := api.Nodes().List(ctx, metav1.ListOptions{LabelSelector: "karpenter.sh/nodepool"})
		pods, podsErr := api.Pods("default").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		if nodesErr != nil || podsErr != nil {
			continue
		}
		for _, n := range nodes.Items {
			if node.IsReady(&n) || !booting.Load() {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
				_, _ = api.Nodes().UpdateStatus(ctx, &n, metav1.UpdateOptions{})
			}
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				_ = api.Pods(pod.Namespace).Delete(ctx, pod.Name, node.AtOnce(pod.UID))
			} else if !node.IsPodReady(&pod) {
				pod.Status.Phase = corev1.PodRunning
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				_, _ = api.Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
			}
		}
	}
}
