package kubeapi

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

func TestMarksTakeBackOnlyWhatTheyAdded(t *testing.T) {
	nodes := map[string]corev1.Node{
		"plain":    {},
		"cordoned": {Spec: corev1.NodeSpec{Unschedulable: true}},
		"excluded": {ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelNodeExcludeBalancers: "mine"}}},
		"tainted":  {Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}}},
	}
	for name, before := range nodes {
		for first := range markNames {
			for second := range markNames {
				node, direct := before.DeepCopy(), before.DeepCopy()
				applyMark(node, first)
				applyMark(node, second)
				applyMark(direct, second)
				if markOf(node) != second || !equality.Semantic.DeepEqual(node, direct) {
					t.Errorf("%s: %s leaves a trace under %s: %+v", name, markNames[first], markNames[second], node)
				}
				if applyMark(node, kube.Unmarked); !equality.Semantic.DeepEqual(node, &before) {
					t.Errorf("%s: %s leaves a trace: %+v", name, markNames[second], node)
				}
			}
		}
	}
}

func TestARetiringNodeLosesWhatItsRestrictionSays(t *testing.T) {
	for _, restriction := range []kube.Restriction{{}, {Cordon: true}, {Exclude: true}, {Cordon: true, Exclude: true}} {
		node := &corev1.Node{}
		retire(node, restriction)
		trimmed := TrimNode(node)
		avoided := reflect.DeepEqual(node.Spec.Taints, []corev1.Taint{avoidTaint})
		if trimmed.Mark != kube.Retiring || node.Spec.Unschedulable != restriction.Cordon || avoided == restriction.Cordon || trimmed.Excluded != restriction.Exclude {
			t.Errorf("%+v gave %+v", restriction, node)
		}
	}
}
