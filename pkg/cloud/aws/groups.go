package aws

import (
	"context"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"rotator/pkg/cloud"
)

const templateBatch = 200

func (c *client) Groups(ctx context.Context) ([]cloud.Group, error) {
	described, err := c.describeGroups(ctx)
	if err != nil {
		return nil, err
	}
	return c.resolve(ctx, described)
}

func (c *client) describeGroups(ctx context.Context) ([]scalingtypes.AutoScalingGroup, error) {
	var groups []scalingtypes.AutoScalingGroup
	input := &autoscaling.DescribeAutoScalingGroupsInput{
		Filters: []scalingtypes.Filter{{Name: new("tag:" + clusterTag), Values: []string{c.cluster}}}, MaxRecords: aws.Int32(100),
	}
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(c.scaling, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		groups = append(groups, page.AutoScalingGroups...)
	}
	// A status means that the group is being deleted.
	return slices.DeleteFunc(groups, func(group scalingtypes.AutoScalingGroup) bool {
		return aws.ToString(group.Status) != "" || groupTag(group, clusterTag) != c.cluster
	}), nil
}

// resolve turns $Latest and $Default into numbers.
func (c *client) resolve(ctx context.Context, described []scalingtypes.AutoScalingGroup) ([]cloud.Group, error) {
	var ids []string
	for _, group := range described {
		if id := aws.ToString(templateOf(group).LaunchTemplateId); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	aliases := map[string]map[string]int64{}
	for batch := range slices.Chunk(ids, templateBatch) {
		for pages := ec2.NewDescribeLaunchTemplatesPaginator(c.ec2, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: batch}); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, template := range page.LaunchTemplates {
				byDefault := aws.ToInt64(template.DefaultVersionNumber)
				aliases[aws.ToString(template.LaunchTemplateId)] = map[string]int64{"$Latest": aws.ToInt64(template.LatestVersionNumber), "$Default": byDefault, "": byDefault}
			}
		}
	}

	var groups []cloud.Group
	for _, group := range described {
		named := templateOf(group)
		template := numbered(aws.ToString(named.LaunchTemplateId), aws.ToString(named.Version))
		pinned := template.Version != 0
		if !pinned {
			template.Version = aliases[template.ID][aws.ToString(named.Version)]
		}
		groups = append(groups, cloud.Group{
			Name: aws.ToString(group.AutoScalingGroupName), InstanceGroup: groupTag(group, instanceGroupTag),
			Desired: int(aws.ToInt32(group.DesiredCapacity)), Template: template, Pinned: pinned,
			Balancers: slices.Concat(group.TargetGroupARNs, group.LoadBalancerNames), Suspended: suspended(group),
		})
	}
	return groups, nil
}

func suspended(group scalingtypes.AutoScalingGroup) []string {
	needed := []string{"Launch", "Terminate", "HealthCheck", "ReplaceUnhealthy"}
	if len(group.TargetGroupARNs)+len(group.LoadBalancerNames) > 0 {
		needed = append(needed, "AddToLoadBalancer")
	}
	return slices.DeleteFunc(needed, func(name string) bool {
		return !slices.ContainsFunc(group.SuspendedProcesses, func(process scalingtypes.SuspendedProcess) bool {
			return aws.ToString(process.ProcessName) == name
		})
	})
}

func templateOf(group scalingtypes.AutoScalingGroup) scalingtypes.LaunchTemplateSpecification {
	if mixed := group.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil && mixed.LaunchTemplate.LaunchTemplateSpecification != nil {
		return *mixed.LaunchTemplate.LaunchTemplateSpecification
	}
	if group.LaunchTemplate != nil {
		return *group.LaunchTemplate
	}
	return scalingtypes.LaunchTemplateSpecification{}
}

// numbered leaves the version zero if it is an alias.
func numbered(id, version string) cloud.Template {
	number, _ := strconv.ParseInt(version, 10, 64)
	return cloud.Template{ID: id, Version: number}
}

func groupTag(group scalingtypes.AutoScalingGroup, key string) string {
	for _, tag := range group.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}
