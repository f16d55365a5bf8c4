package kubeapi

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"rotator/internal/kube"
)

func karpenterObjects(t *testing.T, list string) (objects []karpenterObject) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(list), &objects); err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestWhatKeepsANodePoolFromReplacingNodes(t *testing.T) {
	const held = `{nodes: "0", reasons: [Drifted]}`
	for object, want := range map[string]kube.NodePool{
		`spec: {replicas: 3, limits: {nodes: "3"}}`:                       {Limit: "nodes: 3"},
		`spec: {replicas: 3, limits: {nodes: "4"}}`:                       {},
		`spec: {limits: {cpu: 8}}, status: {resources: {cpu: 8000m}}`:     {Limit: "cpu: 8"},
		`spec: {limits: {cpu: 8, gpu: 0}}, status: {resources: {cpu: 4}}`: {},

		`spec: {disruption: {budgets: [{nodes: 10%}, {nodes: "100"}]}}`:                                   {},
		`spec: {disruption: {budgets: [{nodes: 10%}, {nodes: 0%}]}}`:                                      {NoDrift: true},
		`spec: {disruption: {budgets: [{nodes: "0", reasons: [Empty]}]}}`:                                 {},
		`spec: {disruption: {budgets: [{nodes: "0", schedule: "@daily"}]}}`:                               {NoDriftAtTimes: true},
		`spec: {disruption: {budgets: [` + held + `]}}`:                                                   {NoDrift: true},
		`metadata: {annotations: {rotator/drift-held: x}}, spec: {disruption: {budgets: [` + held + `]}}`: {},

		`status: {conditions: [{type: Ready, status: "False", reason: UnhealthyDependents}]}`: {Unready: "UnhealthyDependents"},
	} {
		if diff := cmp.Diff(want, nodePoolOf(karpenterObjects(t, "[{"+object+"}]")[0], nil, nil)); diff != "" {
			t.Errorf("%s:\n%s", object, diff)
		}
	}
}

func TestANodePoolHasItsClassAndItsSettledClaims(t *testing.T) {
	pool := karpenterObjects(t, `[{metadata: {name: spot}, spec: {template: {spec: {nodeClassRef: {name: class}}}}}]`)[0]
	classes := karpenterObjects(t, `[{metadata: {name: class, labels: {addon.kops.k8s.io/name: karpenter.sh}}, spec: {userData: script}}, {metadata: {name: other}}]`)
	claims := karpenterObjects(t, `
- metadata: {labels: &spot {karpenter.sh/nodepool: spot}}
  status: {nodeName: a, providerID: "aws:///zone/i-1", conditions: &drifted [{type: Drifted, status: "True", reason: AMIDrift}]}
- metadata: {labels: *spot, annotations: {karpenter.sh/nodepool-hash: rotated}}
  status: {nodeName: b, providerID: "aws:///zone/i-2", conditions: *drifted}
- {metadata: {labels: *spot}, status: {providerID: "aws:///zone/i-booting"}}
- {metadata: {labels: *spot, deletionTimestamp: "2020-01-01T00:00:00Z"}, status: {nodeName: c}}
- {metadata: {labels: {karpenter.sh/nodepool: other}}, status: {nodeName: d}}`)
	want := kube.NodePool{Name: "spot", Class: "class", UserData: []byte("script"), ClassIsKops: true, Claims: []kube.NodeClaim{{InstanceID: "i-1", Drifted: "AMIDrift"}, {InstanceID: "i-2", Drifted: ""}}}
	if diff := cmp.Diff(want, nodePoolOf(pool, classes, claims)); diff != "" {
		t.Error(diff)
	}
}
