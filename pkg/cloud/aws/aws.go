// Package aws implements cloud.Cloud with EC2, Auto Scaling and Elastic Load Balancing.
package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"rotator/pkg/cloud"
)

const (
	clusterTag       = "KubernetesCluster"
	instanceGroupTag = "kops.k8s.io/instancegroup"
	// detachedTag is kOps' own, so its rolling update would end such an instance too.
	detachedTag = "kops.k8s.io/detached-from-asg"

	detachBatch    = 20
	terminateBatch = 200
)

type client struct {
	cluster string
	ec2     *ec2.Client
	scaling *autoscaling.Client
	classic *elb.Client
	targets *elbv2.Client
}

// New returns the cloud of one cluster. The config gives its region, credentials and retries.
func New(config aws.Config, cluster string) cloud.Cloud {
	return &client{cluster, ec2.NewFromConfig(config), autoscaling.NewFromConfig(config), elb.NewFromConfig(config), elbv2.NewFromConfig(config)}
}

func (c *client) TemplateUserData(ctx context.Context, template cloud.Template) ([]byte, error) {
	data, err := c.templateData(ctx, template)
	if data == nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(aws.ToString(data.UserData))
}

func (c *client) InstanceUserData(ctx context.Context, id string) ([]byte, error) {
	reply, err := c.ec2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &id, Attribute: ec2types.InstanceAttributeNameUserData})
	if err != nil || reply.UserData == nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(aws.ToString(reply.UserData.Value))
}

func (c *client) LaunchFailure(ctx context.Context, group string) (string, error) {
	reply, err := c.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group, MaxRecords: aws.Int32(5)})
	if err != nil {
		return "", err
	}
	for _, activity := range reply.Activities { // the newest first
		launch := strings.HasPrefix(aws.ToString(activity.Description), "Launching")
		switch {
		case activity.StatusCode == scalingtypes.ScalingActivityStatusCodeFailed:
			return aws.ToString(activity.StatusMessage), nil
		case launch && activity.StatusCode != scalingtypes.ScalingActivityStatusCodeCancelled:
			return "", nil
		}
	}
	return "", nil
}

// Detach tags first, so that no crash leaves a detached instance that cannot be traced to its group.
func (c *client) Detach(ctx context.Context, group string, ids []string) error {
	for batch := range slices.Chunk(ids, detachBatch) {
		if _, err := c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: batch, Tags: []ec2types.Tag{{Key: new(detachedTag), Value: &group}}}); err != nil {
			return err
		}
		if _, err := c.scaling.DetachInstances(ctx, &autoscaling.DetachInstancesInput{
			AutoScalingGroupName: &group, InstanceIds: batch, ShouldDecrementDesiredCapacity: new(false),
		}); err != nil {
			return err
		}
	}
	return nil
}

// Terminate goes through EC2: Auto Scaling would wait out a lifecycle hook, and refuses warm instances.
func (c *client) Terminate(ctx context.Context, ids []string) error {
	for batch := range slices.Chunk(ids, terminateBatch) {
		if _, err := c.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: batch}); err != nil {
			return err
		}
	}
	return nil
}

func hasCode(err error, codes ...string) bool {
	failure, answered := errors.AsType[smithy.APIError](err)
	return answered && slices.Contains(codes, failure.ErrorCode())
}
