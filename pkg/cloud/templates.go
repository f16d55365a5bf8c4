package cloud

import "context"

// TemplateDescriber is a Cloud that can tell all that a launch template sets.
type TemplateDescriber interface {
	// TemplateSettings returns all of a template version but its user data, by names such as
	// ImageId and BlockDeviceMappings[/dev/xvda].Ebs.VolumeSize, or nil when that version no longer exists.
	TemplateSettings(ctx context.Context, template Template) (map[string]string, error)
}
