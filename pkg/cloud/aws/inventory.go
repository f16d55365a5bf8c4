package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"rotator/pkg/cloud"
)

// member is an instance as its group lists it.
type member struct {
	scalingtypes.Instance
	group scalingtypes.AutoScalingGroup
}

func (c *client) Inventory(ctx context.Context) (cloud.Inventory, error) {
	described, err := c.describeGroups(ctx)
	if err != nil {
		return cloud.Inventory{}, err
	}
	return c.inventory(ctx, described)
}

func (c *client) InventoryOf(ctx context.Context, instanceGroups []string) (cloud.Inventory, error) {
	described, err := c.describeGroups(ctx)
	if err != nil || len(instanceGroups) == 0 {
		return cloud.Inventory{}, err
	}
	described = slices.DeleteFunc(described, func(group scalingtypes.AutoScalingGroup) bool {
		return !slices.Contains(instanceGroups, groupTag(group, instanceGroupTag))
	})
	return c.inventory(ctx, described, ec2types.Filter{Name: new("tag:" + instanceGroupTag), Values: instanceGroups})
}

// inventory joins two views that both lag: EC2 knows an instance's state, and its group whether it counts.
func (c *client) inventory(ctx context.Context, described []scalingtypes.AutoScalingGroup, filters ...ec2types.Filter) (cloud.Inventory, error) {
	groups, err := c.resolve(ctx, described)
	if err != nil {
		return cloud.Inventory{}, err
	}
	members, err := c.members(ctx, described)
	if err != nil {
		return cloud.Inventory{}, err
	}

	inventory := cloud.Inventory{Groups: groups}
	// By filter, because one ID that EC2 does not know yet would fail the whole call.
	filters = append(filters, ec2types.Filter{Name: new("tag:" + clusterTag), Values: []string{c.cluster}})
	input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)}
	for pages := ec2.NewDescribeInstancesPaginator(c.ec2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return cloud.Inventory{}, err
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				id := aws.ToString(instance.InstanceId)
				inventory.Instances = append(inventory.Instances, fromEC2(instance, members[id]))
				delete(members, id)
			}
		}
	}
	for _, unseen := range members {
		inventory.Instances = append(inventory.Instances, fromGroup(unseen))
	}
	slices.SortFunc(inventory.Instances, func(a, b cloud.Instance) int {
		return cmp.Or(cmp.Compare(a.InstanceGroup, b.InstanceGroup), cmp.Compare(a.ID, b.ID))
	})
	return inventory, nil
}

func (c *client) members(ctx context.Context, groups []scalingtypes.AutoScalingGroup) (map[string]*member, error) {
	members := map[string]*member{}
	for _, group := range groups {
		instances := group.Instances
		pages := autoscaling.NewDescribeWarmPoolPaginator(c.scaling, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: group.AutoScalingGroupName})
		for group.WarmPoolConfiguration != nil && pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			instances = append(instances, page.Instances...)
		}
		for _, instance := range instances {
			members[aws.ToString(instance.InstanceId)] = &member{instance, group}
		}
	}
	return members, nil
}

func fromEC2(described ec2types.Instance, listed *member) cloud.Instance {
	tags := map[string]string{}
	for _, tag := range described.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	instance := cloud.Instance{
		ID: aws.ToString(described.InstanceId), Group: cmp.Or(tags["aws:autoscaling:groupName"], tags[detachedTag]),
		InstanceGroup: tags[instanceGroupTag], State: cloud.Running, Detached: tags[detachedTag] != "",
	}
	if listed != nil {
		instance = fromGroup(listed)
	}
	instance.LaunchedAt, instance.KeyPair = aws.ToTime(described.LaunchTime), aws.ToString(described.KeyName)
	instance.Address = cmp.Or(aws.ToString(described.PrivateIpAddress), aws.ToString(described.Ipv6Address))
	if described.Placement != nil {
		instance.Zone = aws.ToString(described.Placement.AvailabilityZone)
	}
	if id := tags["aws:ec2launchtemplate:id"]; id != "" {
		instance.Template = numbered(id, tags["aws:ec2launchtemplate:version"])
	}
	if described.State == nil {
		return instance
	}
	switch described.State.Name {
	case ec2types.InstanceStateNameShuttingDown:
		instance.State = cloud.Terminating
	case ec2types.InstanceStateNameTerminated:
		instance.State = cloud.Terminated
	}
	return instance
}

// fromGroup is all that is known of an instance that EC2 does not show yet.
func fromGroup(listed *member) cloud.Instance {
	instance := cloud.Instance{
		ID: aws.ToString(listed.InstanceId), Group: aws.ToString(listed.group.AutoScalingGroupName),
		InstanceGroup: groupTag(listed.group, instanceGroupTag), Zone: aws.ToString(listed.AvailabilityZone),
		State: cloud.Running, LaunchedAt: time.Now(),
	}
	if template := listed.LaunchTemplate; template != nil {
		instance.Template = numbered(aws.ToString(template.LaunchTemplateId), aws.ToString(template.Version))
	}
	switch state := string(listed.LifecycleState); {
	case strings.Contains(state, "Terminat"):
		instance.State = cloud.Terminating
	case strings.HasPrefix(state, "Warmed:"):
		instance.State = cloud.Warm
	case strings.HasPrefix(state, "Detach"):
		instance.Detached = true
	}
	return instance
}
