package aws

import (
	"maps"
	"slices"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestTemplateSettingsIgnoreOrderAndLeaveOutUserData(t *testing.T) {
	data := ec2types.ResponseLaunchTemplateData{
		ImageId: new("ami-1"), UserData: new("c2VjcmV0"), EbsOptimized: new(false), SecurityGroupIds: []string{"sg-2", "sg-1"},
		BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMapping{
			{DeviceName: new("/dev/xvda"), Ebs: &ec2types.LaunchTemplateEbsBlockDevice{VolumeSize: new(int32(64))}},
			{DeviceName: new("/dev/sdc")},
		},
		TagSpecifications: []ec2types.LaunchTemplateTagSpecification{
			{ResourceType: "launch-template", Tags: []ec2types.Tag{{Key: new("own")}}},
			{ResourceType: "instance", Tags: []ec2types.Tag{{Key: new("team"), Value: new("shop")}, {Key: new("bare"), Value: new("")}}},
		},
	}
	want := map[string]string{
		"ImageId": "ami-1", "EbsOptimized": "false", "SecurityGroupIds": "sg-1,sg-2",
		"BlockDeviceMappings[/dev/xvda].DeviceName":     "/dev/xvda",
		"BlockDeviceMappings[/dev/xvda].Ebs.VolumeSize": "64",
		"BlockDeviceMappings[/dev/sdc].DeviceName":      "/dev/sdc",
		"TagSpecifications[instance].ResourceType":      "instance",
		"TagSpecifications[instance].Tags[team]":        "shop",
		"TagSpecifications[instance].Tags[bare]":        `""`,
	}
	for range 2 {
		if got, err := settingsOf(data); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
		slices.Reverse(data.SecurityGroupIds)
		slices.Reverse(data.BlockDeviceMappings)
		slices.Reverse(data.TagSpecifications[1].Tags)
	}
}
