package lab_test

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

const (
	masterGroup = "control-plane-us-east-1a.masters." + lab.ClusterName
	nodeGroup   = "nodes-us-east-1a." + lab.ClusterName
)

func describeGroup(t *testing.T, l *labtest.Lab, name string) asgtypes.AutoScalingGroup {
	t.Helper()
	out, err := l.AWS.AutoScaling.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	must(t, err)
	return out.AutoScalingGroups[0]
}

func wantChanges(t *testing.T, dryRun string, want ...string) {
	t.Helper()
	var got []string
	for _, match := range regexp.MustCompile(`(?m)^  (\w+/\S+)$`).FindAllStringSubmatch(dryRun, -1) {
		got = append(got, match[1])
	}
	heading := "Will modify resources:\n"
	if len(want) == 0 {
		heading = "No changes need to be applied\n"
	}
	if !slices.Equal(got, want) || !strings.HasPrefix(dryRun, heading) {
		t.Fatalf("want the changes %q, got:\n%s", want, dryRun)
	}
}

func wantNodeVersion(t *testing.T, l *labtest.Lab, want string) {
	t.Helper()
	listed := describeGroup(t, l, nodeGroup).Instances[0]
	out, err := l.AWS.EC2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{*listed.InstanceId}})
	must(t, err)
	tags := map[string]string{}
	for _, tag := range out.Reservations[0].Instances[0].Tags {
		tags[*tag.Key] = *tag.Value
	}
	if tagged := tags["aws:ec2launchtemplate:version"]; tagged != want || *listed.LaunchTemplate.Version != want {
		t.Fatalf("the node is tagged with version %s and listed with %s, want %s", tagged, *listed.LaunchTemplate.Version, want)
	}
}

func editFile(t *testing.T, l *labtest.Lab, name, old, replacement string) {
	t.Helper()
	data, err := l.Store.Read(t.Context(), name)
	must(t, err)
	if !bytes.Contains(data, []byte(old)) {
		t.Fatalf("%s lacks %q", name, old)
	}
	must(t, l.Store.Write(t.Context(), name, bytes.Replace(data, []byte(old), []byte(replacement), 1)))
}

func TestTheStandInAndTheCloud(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Nodes: 1, NoWorkloads: true, Terraform: true})
	wantChanges(t, update(l))

	t.Log("a staged CA is in a node's user data, and not in its nodeupconfig.yaml")
	stage(t, l, state.KubernetesCA)
	wantChanges(t, update(l, "--instance-group-roles=node"), "LaunchTemplate/"+nodeGroup)
	update(l, "--instance-group-roles=node", "--yes")
	wantChanges(t, update(l), "LaunchTemplate/"+masterGroup, "ManagedFile/nodeupconfig-control-plane-us-east-1a")

	t.Log("only terraform moves a group's pin, and an instance keeps the version that it was launched from")
	replace(t, l, report.Node)
	wantNodeVersion(t, l, "1")
	l.MustRun("terraform", "apply", "-auto-approve")
	wantChanges(t, update(l))
	wantNodeVersion(t, l, "1")
	replace(t, l, report.Node)
	wantNodeVersion(t, l, "2")

	t.Log("a group takes a warm instance before it launches one")
	_, err := l.AWS.AutoScaling.PutWarmPool(t.Context(), &autoscaling.PutWarmPoolInput{AutoScalingGroupName: new(nodeGroup), MaxGroupPreparedCapacity: new(int32(2))})
	must(t, err)
	pool, err := l.AWS.AutoScaling.DescribeWarmPool(t.Context(), &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: new(nodeGroup)})
	must(t, err)
	replace(t, l, report.Node)
	awaitReady(l, report.Node)
	if got := newest(l, report.Node).ID; len(pool.Instances) != 1 || *pool.Instances[0].InstanceId != got {
		t.Fatalf("the group took %s, and its pool had %d instances", got, len(pool.Instances))
	}

	t.Log("every edit is a pending change")
	editFile(t, l, "config", "spec:\n", "spec:\n  sshKeyName: other\n")
	editFile(t, l, "instancegroup/nodes-us-east-1a", "spec:\n", "spec:\n  rootVolumeSize: 64\n")
	must(t, l.Store.WriteSecret(t.Context(), state.EncryptionSecret, []byte("changed")))
	wantChanges(t, update(l), "LaunchTemplate/"+masterGroup, "LaunchTemplate/"+nodeGroup,
		"ManagedFile/cluster-completed.spec", "ManagedFile/nodeupconfig-control-plane-us-east-1a")
}
