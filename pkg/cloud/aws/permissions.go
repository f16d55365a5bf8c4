package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"rotator/pkg/cloud"
)

// wouldSucceed is the error with which EC2 answers a dry run that is allowed.
const wouldSucceed = "DryRunOperation"

var errNoDryRun = errors.New("this EC2 endpoint does not know dry runs")

type permissions struct{ ec2 *ec2.Client }

// NewPermissions answers with EC2's dry runs.
func NewPermissions(config aws.Config) cloud.Permissions {
	return permissions{ec2.NewFromConfig(config)}
}

func (p permissions) Allowed(ctx context.Context, instances []string, templates []cloud.Template) (map[cloud.Action]bool, error) {
	dry := new(true)
	// A read goes first: an endpoint that ignored DryRun would really terminate the instances.
	if _, err := p.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{DryRun: dry, MaxResults: aws.Int32(5)}); !hasCode(err, wouldSucceed) {
		return nil, cmp.Or(err, errNoDryRun)
	}
	allowed := map[cloud.Action]bool{}
	var unanswered error
	note := func(action cloud.Action, err error) {
		_, tried := allowed[action]
		switch {
		case IsDenial(err):
			allowed[action] = false
		case !hasCode(err, wouldSucceed):
			unanswered = cmp.Or(unanswered, fmt.Errorf("trying %s: %w", action, cmp.Or(err, errNoDryRun)))
		case !tried:
			allowed[action] = true
		}
	}
	if len(instances) > 0 {
		_, err := p.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{DryRun: dry, InstanceIds: instances})
		note(cloud.TerminateInstances, err)
		_, err = p.ec2.CreateTags(ctx, &ec2.CreateTagsInput{DryRun: dry, Resources: instances, Tags: []ec2types.Tag{{Key: new(detachedTag), Value: new("dry-run")}}})
		note(cloud.TagInstances, err)
	}
	for _, template := range templates {
		version := fmt.Sprint(template.Version)
		_, err := p.ec2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
			DryRun: dry, LaunchTemplateId: &template.ID, SourceVersion: &version, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{UserData: new("IyEK")}, // #!
		})
		note(cloud.CreateTemplateVersion, err)
		_, err = p.ec2.ModifyLaunchTemplate(ctx, &ec2.ModifyLaunchTemplateInput{DryRun: dry, LaunchTemplateId: &template.ID, DefaultVersion: &version})
		note(cloud.ModifyTemplate, err)
	}
	return allowed, unanswered
}

// IsDenial reports whether any AWS service refused a request for want of permission.
func IsDenial(err error) bool {
	return hasCode(err, "UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
}
