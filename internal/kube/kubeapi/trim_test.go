package kubeapi

import (
	"fmt"
	"testing"

	"rotator/internal/kube"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func decoded[T corev1.Node | corev1.Pod | corev1.Service | appsv1.DaemonSet](t *testing.T, manifest string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(manifest), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestWhatMakesANodeUnfit(t *testing.T) {
	for manifest, want := range map[string]string{
		`{spec: {taints: [{key: dedicated, effect: NoSchedule}]}}`:                                      "",
		`{spec: {taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]}}`:                  "still has the taint node.cilium.io/agent-not-ready",
		`{spec: {taints: [{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]}}`: "still has the taint node.cloudprovider.kubernetes.io/uninitialized",
		`{status: {conditions: [{type: NetworkUnavailable, status: "True"}]}}`:                          "has no network",
		`{status: {conditions: [{type: NetworkUnavailable, status: "False"}]}}`:                         "",
	} {
		if got := TrimNode(decoded[corev1.Node](t, manifest)).Unfit; got != want {
			t.Errorf("%s: got %q, want %q", manifest, got, want)
		}
	}
}

func TestANodeIsKnownBeforeItHasAProviderID(t *testing.T) {
	if got := TrimNode(decoded[corev1.Node](t, `{metadata: {name: i-0abc}}`)).InstanceID; got != "i-0abc" {
		t.Errorf("got %q", got)
	}
}

func TestWhichPodsRunOnce(t *testing.T) {
	const owned = `metadata: {ownerReferences: [{kind: Workflow, name: build, controller: true}]}`
	for manifest, want := range map[string]bool{
		`{` + owned + `, spec: {restartPolicy: Never}}`:     true,
		`{` + owned + `, spec: {restartPolicy: OnFailure}}`: true,
		`{` + owned + `, spec: {restartPolicy: Always}}`:    false,
		`{spec: {restartPolicy: Never}}`:                    false,
	} {
		if got := TrimPod(decoded[corev1.Pod](t, manifest)).RunsOnce; got != want {
			t.Errorf("%s: got %t", manifest, got)
		}
	}
}

func TestWhereADaemonSetBelongs(t *testing.T) {
	set := trimDaemonSet(decoded[appsv1.DaemonSet](t, `{spec: {template: {spec: {nodeSelector: {arch: arm}, tolerations: [{key: gpu, operator: Exists}]}}}}`))
	for manifest, want := range map[string]bool{
		`{metadata: {labels: {arch: arm}}}`:                                                                                true,
		`{metadata: {labels: {arch: x86}}}`:                                                                                false,
		`{metadata: {labels: {arch: arm}}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}`:                              true,
		`{metadata: {labels: {arch: arm}}, spec: {taints: [{key: db, effect: NoSchedule}]}}`:                               false,
		`{metadata: {labels: {arch: arm}}, spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}`: true,
	} {
		if got := set.BelongsOn(TrimNode(decoded[corev1.Node](t, manifest))); got != want {
			t.Errorf("%s: got %t", manifest, got)
		}
	}
}

func TestWhichServicesGoByWayOfNodes(t *testing.T) {
	const toPods = `metadata: {annotations: {service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip}}`
	for manifest, want := range map[string]bool{
		`{spec: {type: LoadBalancer}}`:                           true,
		`{` + toPods + `, spec: {type: LoadBalancer}}`:           false,
		`{spec: {type: NodePort}}`:                               false,
		`{spec: {type: NodePort, externalTrafficPolicy: Local}}`: true,
		`{spec: {type: ClusterIP}}`:                              false,
	} {
		if got := trimService(decoded[corev1.Service](t, manifest)).ByNodes; got != want {
			t.Errorf("%s: got %t", manifest, got)
		}
	}
}

func TestWhichPodsAreTiedToANode(t *testing.T) {
	const terms = `{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}}}`
	const byName, byZone = `{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]}`, `{matchExpressions: [{key: zone, operator: Exists}]}`
	for manifest, want := range map[string]bool{
		`{spec: {nodeSelector: {kubernetes.io/hostname: a}}}`: true,
		`{spec: {nodeSelector: {zone: a}}}`:                   false,
		fmt.Sprintf(terms, byName):                            true,
		fmt.Sprintf(terms, byName+", "+byZone):                false,
	} {
		if got := TrimPod(decoded[corev1.Pod](t, manifest)).TiedToNode; got != want {
			t.Errorf("%s: got %t", manifest, got)
		}
	}
}

func TestBudgetsOf(t *testing.T) {
	var x kube.Index
	for name, selector := range map[string]*metav1.LabelSelector{
		"all": {}, "none": nil,
		"labels":     {MatchLabels: labels.Set{"app": "web", "tier": "front"}},
		"other":      {MatchLabels: labels.Set{"app": "web", "tier": "back"}},
		"expression": {MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "In", Values: []string{"db", "web"}}}},
	} {
		for _, namespace := range []string{"shop", "elsewhere"} {
			x.PutBudget(trimBudget(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector},
			}))
		}
	}
	got := x.BudgetsOf(kube.Pod{Ref: kube.Ref{Namespace: "shop"}, Labels: labels.Set{"app": "web", "tier": "front"}})
	if fmt.Sprint(got) != "[shop/all shop/expression shop/labels]" {
		t.Errorf("got %v", got)
	}
}
