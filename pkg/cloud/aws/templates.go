package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"rotator/pkg/cloud"
)

var _ cloud.TemplateDescriber = (*client)(nil)

func (c *client) TemplateSettings(ctx context.Context, template cloud.Template) (map[string]string, error) {
	data, err := c.templateData(ctx, template)
	if data == nil {
		return nil, err
	}
	return settingsOf(*data)
}

// templateData is nil for a version that no longer exists.
func (c *client) templateData(ctx context.Context, template cloud.Template) (*ec2types.ResponseLaunchTemplateData, error) {
	reply, err := c.ec2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: &template.ID, Versions: []string{fmt.Sprint(template.Version)},
	})
	if hasCode(err, "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound") {
		return nil, nil
	}
	if err != nil || len(reply.LaunchTemplateVersions) == 0 {
		return nil, err
	}
	return reply.LaunchTemplateVersions[0].LaunchTemplateData, nil
}

// settingsOf goes through JSON, so that it covers every field that the SDK knows.
func settingsOf(data ec2types.ResponseLaunchTemplateData) (map[string]string, error) {
	data.UserData = nil
	// The template's own tags reach no machine.
	data.TagSpecifications = slices.DeleteFunc(slices.Clone(data.TagSpecifications), func(tags ec2types.LaunchTemplateTagSpecification) bool {
		return tags.ResourceType == ec2types.ResourceTypeLaunchTemplate
	})
	encoded, err := json.Marshal(data)
	settings := map[string]string{}
	flatten(settings, "", encoded)
	return settings, err
}

// flatten names a list's items by what identifies them, because kOps writes tags and volumes in no fixed order.
func flatten(settings map[string]string, name string, value json.RawMessage) {
	var fields map[string]json.RawMessage
	var objects []map[string]json.RawMessage
	var texts []string
	switch {
	case json.Unmarshal(value, &fields) == nil: // null too
		for field, inner := range fields {
			flatten(settings, strings.TrimPrefix(name+"."+field, "."), inner)
		}
	case json.Unmarshal(value, &objects) == nil:
		for i, object := range objects {
			if tag := plain(object["Key"]); tag != "" {
				settings[fmt.Sprintf("%s[%s]", name, tag)] = cmp.Or(plain(object["Value"]), `""`)
				continue
			}
			id := cmp.Or(plain(object["DeviceName"]), plain(object["ResourceType"]), fmt.Sprint(i))
			for field, inner := range object {
				flatten(settings, fmt.Sprintf("%s[%s].%s", name, id, field), inner)
			}
		}
	case json.Unmarshal(value, &texts) == nil:
		slices.Sort(texts)
		settings[name] = strings.Join(texts, ",")
	case plain(value) != "":
		settings[name] = plain(value)
	}
}

func plain(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}
