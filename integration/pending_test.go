package integration

import (
	"bytes"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
)

func TestWhatARealKopsWouldNotChangeIsNotPending(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true, Kops: labtest.RealKops(t)})
	const file = "backups/etcd/main/control/etcd-cluster-spec"
	spec := must(l.Store.Read(t.Context(), file))(t)
	rewrite := func(old, with string) {
		if err := l.Store.Write(t.Context(), file, bytes.ReplaceAll(spec, []byte(old), []byte(with))); err != nil {
			t.Fatal(err)
		}
	}
	// kOps leaves a rule that it does not know to --prune.
	groups := must(l.AWS.EC2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{{Name: new("group-name"), Values: []string{"masters." + lab.ClusterName}}},
	}))(t).SecurityGroups
	must(l.AWS.EC2.AuthorizeSecurityGroupIngress(t.Context(), &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: groups[0].GroupId, IpProtocol: new("tcp"), FromPort: new(int32(22)), ToPort: new(int32(22)), CidrIp: new("192.0.2.0/24"),
	}))(t)
	rewrite(": ", ":  ")
	if report := l.MustRun("kops", "update", "cluster", "--create-kube-config=false"); !strings.Contains(report, "--prune") || !strings.Contains(report, "etcd-cluster-spec-main") {
		t.Fatal("kOps does not report both the deletion and the spacing")
	}
	expectExit(t, l, exitDone, "rotate --only service-account")

	rewrite(`"memberCount": 1`, `"memberCount":  3`)
	expectExit(t, l, exitRefused, "rotate --only service-account", "ManagedFile/etcd-cluster-spec-main")
}
