package standin

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
)

const latest = "$Latest"

// cloudName is the name of a group's launch template and Auto Scaling group.
func cloudName(c cluster, g group) string {
	if g.spec.isMaster() {
		return g.name + ".masters." + c.name
	}
	return g.name + "." + c.name
}

// convergeLaunchTemplate returns the number of the version that has this user data and key pair.
func (u *update) convergeLaunchTemplate(ctx context.Context, c cluster, g group, script []byte, keyPair string) (int64, error) {
	spec, err := json.Marshal(g.whole.Spec)
	if err != nil {
		return 0, err
	}
	// The digest makes any edit of the group a pending change, also of a field that the stand-in does not read.
	// It is the version's description, which no machine gets.
	digest := fmt.Sprintf("%x", sha256.Sum256(slices.Concat(spec, script, []byte(keyPair))))
	name := cloudName(c, g)

	version, present, err := u.latestTemplate(ctx, name)
	if err != nil || present == digest {
		return version, err
	}
	u.noteChange("LaunchTemplate/"+name, version > 0)
	if !u.apply {
		return version + 1, nil
	}
	data := &ec2types.RequestLaunchTemplateData{ImageId: &g.spec.Image, InstanceType: ec2types.InstanceType(g.spec.MachineType)}
	if script != nil {
		data.UserData = new(base64.StdEncoding.EncodeToString(script))
	}
	if keyPair != "" {
		data.KeyName = &keyPair
	}
	if version == 0 {
		_, err = u.aws.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: data, VersionDescription: &digest})
	} else {
		_, err = u.aws.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: &name, LaunchTemplateData: data, VersionDescription: &digest})
	}
	return version + 1, err
}

// latestTemplate returns the number and description of a template's latest version, or 0 if there is no such template.
func (u *update) latestTemplate(ctx context.Context, name string) (version int64, description string, err error) {
	out, err := u.aws.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateName: &name, Versions: []string{latest},
	})
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.Contains(refusal.ErrorCode(), "NotFound") {
		return 0, "", nil
	}
	if err != nil {
		return 0, "", err
	}
	current := out.LaunchTemplateVersions[0]
	return *current.VersionNumber, aws.ToString(current.VersionDescription), nil
}

func (u *update) convergeAutoScalingGroup(ctx context.Context, c cluster, g group, version int64) error {
	name := cloudName(c, g)
	template := &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: &name, Version: new(latest)}
	if u.pinVersions {
		template.Version = new(strconv.FormatInt(version, 10))
	}
	out, err := u.aws.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return err
	}
	if len(out.AutoScalingGroups) == 0 {
		u.noteChange("AutoscalingGroup/"+name, false)
		if !u.apply {
			return nil
		}
		return u.createGroup(ctx, c, g, template)
	}

	have := out.AutoScalingGroups[0]
	want := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &name, MinSize: &g.spec.MinSize, MaxSize: &g.spec.MaxSize}
	if u.pinVersions && (have.LaunchTemplate == nil || aws.ToString(have.LaunchTemplate.Version) != *template.Version) {
		want.LaunchTemplate = template
	}
	differs := want.LaunchTemplate != nil || *have.MinSize != g.spec.MinSize || *have.MaxSize != g.spec.MaxSize
	if !differs {
		return nil
	}
	u.noteChange("AutoscalingGroup/"+name, true)
	if u.apply {
		_, err = u.aws.AutoScaling.UpdateAutoScalingGroup(ctx, want)
	}
	return err
}

func (u *update) createGroup(ctx context.Context, c cluster, g group, template *asgtypes.LaunchTemplateSpecification) error {
	subnets, err := u.subnets(ctx, c)
	if err != nil {
		return err
	}
	index := slices.IndexFunc(subnets, func(s ec2types.Subnet) bool { return slices.Contains(g.spec.Subnets, *s.AvailabilityZone) })
	if index < 0 {
		return fmt.Errorf("instance group %s names none of the cluster's subnets", g.name)
	}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: template.LaunchTemplateName,
		LaunchTemplate:       template,
		MinSize:              &g.spec.MinSize,
		MaxSize:              &g.spec.MaxSize,
		VPCZoneIdentifier:    subnets[index].SubnetId,
	}
	tags := map[string]string{
		"Name":                            *template.LaunchTemplateName,
		"KubernetesCluster":               c.name,
		"kubernetes.io/cluster/" + c.name: "owned",
		"kops.k8s.io/instancegroup":       g.name,
		"k8s.io/role/" + g.spec.role():    "1",
	}
	if g.spec.isMaster() {
		tags["k8s.io/role/master"] = "1"
		arn, err := u.apiTargetGroup(ctx, c, subnets[index].VpcId)
		if err != nil {
			return err
		}
		input.TargetGroupARNs = []string{arn}
	}
	for key, value := range tags {
		input.Tags = append(input.Tags, asgtypes.Tag{Key: &key, Value: &value, PropagateAtLaunch: new(true)})
	}
	_, err = u.aws.AutoScaling.CreateAutoScalingGroup(ctx, input)
	return err
}

// subnets returns the cluster's subnets, which it makes on first use.
func (u *update) subnets(ctx context.Context, c cluster) ([]ec2types.Subnet, error) {
	out, err := u.aws.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{
		Filters: []ec2types.Filter{{Name: new("tag:KubernetesCluster"), Values: []string{c.name}}},
	})
	if err != nil {
		return nil, err
	}
	if len(out.Subnets) > 0 {
		return out.Subnets, nil
	}
	vpc, err := u.aws.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: &c.spec.NetworkCIDR})
	if err != nil {
		return nil, err
	}
	var subnets []ec2types.Subnet
	for _, subnet := range c.spec.Subnets {
		made, err := u.aws.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
			VpcId: vpc.Vpc.VpcId, CidrBlock: &subnet.CIDR, AvailabilityZone: &subnet.Zone,
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: ec2types.ResourceTypeSubnet,
				Tags:         []ec2types.Tag{{Key: new("KubernetesCluster"), Value: &c.name}},
			}},
		})
		if err != nil {
			return nil, err
		}
		subnets = append(subnets, *made.Subnet)
	}
	return subnets, nil
}

// apiTargetGroup returns the ARN of the masters' target group, which it makes on first use.
func (u *update) apiTargetGroup(ctx context.Context, c cluster, vpc *string) (string, error) {
	name := "tcp-" + strings.ReplaceAll(c.name, ".", "-")
	if out, err := u.aws.ELB.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{Names: []string{name}}); err == nil {
		return *out.TargetGroups[0].TargetGroupArn, nil
	}
	out, err := u.aws.ELB.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: &name, VpcId: vpc, Protocol: elbtypes.ProtocolEnumTcp, Port: new(int32(443)),
	})
	if err != nil {
		return "", err
	}
	return *out.TargetGroups[0].TargetGroupArn, nil
}
