package cloud

import "context"

// Action is a request as IAM names it.
type Action string

// The writes that can be tried without making them.
const (
	TerminateInstances    Action = "ec2:TerminateInstances"
	TagInstances          Action = "ec2:CreateTags" // as Detach does first
	CreateTemplateVersion Action = "ec2:CreateLaunchTemplateVersion"
	ModifyTemplate        Action = "ec2:ModifyLaunchTemplate"
)

// Permissions asks what the credentials may do, and changes nothing.
type Permissions interface {
	// Allowed says of each action whether it is allowed on all of these. It leaves out one with nothing to be tried on.
	Allowed(ctx context.Context, instances []string, templates []Template) (map[Action]bool, error)
}
