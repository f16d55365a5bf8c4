package integration

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/kube"
	"rotator/internal/kube/kubeapi"
)

const (
	mixedGroup = "nodes-us-east-1a." + lab.ClusterName
	warmGroup  = "nodes-us-east-1b." + lab.ClusterName
)

func TestRollingUnusualNodeGroups(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 2})
	reinstatingKeepsTheOperatorsCordon(t, l)

	must(l.AWS.AutoScaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: new(mixedGroup),
		MixedInstancesPolicy: &scalingtypes.MixedInstancesPolicy{LaunchTemplate: &scalingtypes.LaunchTemplate{
			LaunchTemplateSpecification: &scalingtypes.LaunchTemplateSpecification{LaunchTemplateName: new(mixedGroup), Version: new("$Latest")},
			Overrides:                   []scalingtypes.LaunchTemplateOverrides{{InstanceType: new("m5.large")}, {InstanceType: new("m6i.large")}},
		}},
	}))(t)
	described := must(l.AWS.AutoScaling.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{mixedGroup}}))(t)
	if described.AutoScalingGroups[0].LaunchTemplate != nil {
		t.Fatal("the group names its template outside its policy, which on AWS it would not")
	}
	must(l.AWS.AutoScaling.PutWarmPool(t.Context(), &autoscaling.PutWarmPoolInput{AutoScalingGroupName: new(warmGroup), MaxGroupPreparedCapacity: new(int32(2))}))(t)
	staleWarm := warmInstances(t, l)
	l.Reset()

	expectExit(t, l, exitDone, "rotate --yes --only kubernetes-ca --node-rolls 2 --until stage")

	// Had the stale warm instance entered service, a third node would have been replaced.
	if got := l.Report(); got.AuthFailures != 0 || got.Replaced != (labreport.Replaced{Masters: 1, Nodes: 2}) {
		t.Errorf("replaced %+v, with the failures %+v", got.Replaced, got.Failures)
	}
	if now := warmInstances(t, l); len(staleWarm) != 1 || len(now) != 1 || slices.Equal(now, staleWarm) {
		t.Errorf("the warm pool went from %v to %v", staleWarm, now)
	}
}

func warmInstances(t *testing.T, l *labtest.Lab) (ids []string) {
	for _, instance := range must(l.AWS.AutoScaling.DescribeWarmPool(t.Context(), &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: new(warmGroup)}))(t).Instances {
		ids = append(ids, *instance.InstanceId)
	}
	return ids
}

func reinstatingKeepsTheOperatorsCordon(t *testing.T, l *labtest.Lab) {
	client, nodes := kubeEdge(t, l), l.Kube.CoreV1().Nodes()
	for name, operators := range map[string]bool{"open": false, "cordoned": true} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: operators}}
		if operators {
			node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
		}
		must(nodes.Create(t.Context(), node, metav1.CreateOptions{}))(t)
		expect := func(err error, mark kube.NodeMark, outOfService bool) {
			t.Helper()
			node := must(nodes.Get(t.Context(), name, metav1.GetOptions{}))(t)
			excluded := metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
			if got := kubeapi.TrimNode(node).Mark; err != nil || got != mark || node.Spec.Unschedulable != outOfService || excluded != outOfService {
				t.Errorf("the %s Node has mark %d, cordon %v and label %v: %v", name, got, node.Spec.Unschedulable, excluded, err)
			}
		}
		expect(client.MarkNode(t.Context(), name, kube.Retiring), kube.Retiring, true)
		expect(client.MarkNode(t.Context(), name, kube.Retiring), kube.Retiring, true)
		expect(client.MarkNode(t.Context(), name, kube.Avoided), kube.Retiring, true)
		expect(client.ReinstateNode(t.Context(), name), kube.Avoided, operators)

		expect(client.MarkNode(t.Context(), name, kube.Retiring), kube.Retiring, true)
		l.MustRun("kubectl", "uncordon", name)
		if got := kubeapi.TrimNode(must(nodes.Get(t.Context(), name, metav1.GetOptions{}))(t)); got.Mark != kube.Retiring || !got.Uncordoned {
			t.Errorf("uncordoned, it reads as %+v", got)
		}
		expect(client.MarkNode(t.Context(), name, kube.Retiring), kube.Retiring, true)
		l.MustRun("kubectl", "delete", "node", name)
	}
}
