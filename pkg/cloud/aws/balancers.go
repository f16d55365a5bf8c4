package aws

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	targettypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"rotator/pkg/cloud"
)

// A target group is named by its ARN, and a classic load balancer by its name.
func isTargetGroup(balancer string) bool { return strings.HasPrefix(balancer, "arn:") }

func (c *client) Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	if !isTargetGroup(balancer) {
		return c.classicTargets(ctx, balancer)
	}
	reply, err := c.targets.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &balancer})
	if err != nil {
		return nil, err
	}
	states := map[string]cloud.TargetState{}
	for _, described := range reply.TargetHealthDescriptions {
		if described.Target == nil || described.TargetHealth == nil || described.TargetHealth.Reason == targettypes.TargetHealthReasonEnumNotRegistered {
			continue
		}
		state := cloud.Unhealthy
		switch health := described.TargetHealth; {
		case health.State == targettypes.TargetHealthStateEnumDraining || health.State == targettypes.TargetHealthStateEnumUnhealthyDraining:
			state = cloud.Draining
		// A target that is never checked must not be waited for.
		case health.State == targettypes.TargetHealthStateEnumHealthy,
			health.Reason == targettypes.TargetHealthReasonEnumNotInUse, health.Reason == targettypes.TargetHealthReasonEnumHealthCheckDisabled:
			state = cloud.Healthy
		}
		states[aws.ToString(described.Target.Id)] = state
	}
	return states, nil
}

func (c *client) classicTargets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	reply, err := c.classic.DescribeInstanceHealth(ctx, &elb.DescribeInstanceHealthInput{LoadBalancerName: &balancer})
	if err != nil {
		return nil, err
	}
	states := map[string]cloud.TargetState{}
	for _, described := range reply.InstanceStates {
		state := cloud.Unhealthy
		switch {
		case strings.Contains(aws.ToString(described.Description), "deregistration currently in progress"):
			state = cloud.Draining
		case aws.ToString(described.State) == "InService":
			state = cloud.Healthy
		}
		states[aws.ToString(described.InstanceId)] = state
	}
	return states, nil
}

func (c *client) Deregister(ctx context.Context, balancer, id string) error {
	var err error
	if isTargetGroup(balancer) {
		_, err = c.targets.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{TargetGroupArn: &balancer, Targets: []targettypes.TargetDescription{{Id: &id}}})
	} else {
		_, err = c.classic.DeregisterInstancesFromLoadBalancer(ctx, &elb.DeregisterInstancesFromLoadBalancerInput{
			LoadBalancerName: &balancer, Instances: []elbtypes.Instance{{InstanceId: &id}},
		})
	}
	if hasCode(err, "InvalidTarget", "InvalidInstance") { // it is not registered any more
		return nil
	}
	return err
}
