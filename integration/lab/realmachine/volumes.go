package realmachine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"rotator/integration/lab/cloud"
)

// Volume is an etcd member's EBS volume. Its files pass from master to master.
type Volume struct {
	ID, Device string
	// Cluster is main or events. Member is one of its Members, such as a.
	Cluster, Member string
	Members         []string
	// Dir is on the host, and has the volume's content in files/.
	Dir string
}

// MemberName is what etcd-manager calls the member.
func (v Volume) MemberName() string {
	if v.Cluster == "main" {
		return "etcd-" + v.Member
	}
	return "etcd-" + v.Cluster + "-" + v.Member
}

// mountPoint is where etcd-manager would mount it.
func (v Volume) mountPoint() string { return "/mnt/master-" + v.ID }

// prepare clears the mark that the last machine's mount has left, which would refuse the next.
func (v Volume) prepare() error {
	work := filepath.Join(v.Dir, "work")
	return errors.Join(os.RemoveAll(work), os.MkdirAll(work, 0o700), os.MkdirAll(filepath.Join(v.Dir, "files"), 0o700))
}

// AttachVolumes attaches the etcd volumes of a master's zone to it, which is also how etcd-manager's peers find it.
func (s *Site) AttachVolumes(ctx context.Context, master cloud.Instance) ([]Volume, error) {
	found, err := s.AWS.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{Filters: []types.Filter{
		{Name: new("availability-zone"), Values: []string{master.Zone}},
	}})
	if err != nil {
		return nil, err
	}
	var volumes []Volume
	for _, ebs := range found.Volumes {
		for _, tag := range ebs.Tags {
			cluster, isEtcd := strings.CutPrefix(*tag.Key, "k8s.io/etcd/")
			if !isEtcd {
				continue
			}
			member, members, _ := strings.Cut(*tag.Value, "/")
			volume := Volume{
				ID: *ebs.VolumeId, Device: fmt.Sprintf("/dev/xvd%c", 'u'+len(volumes)),
				Cluster: cluster, Member: member, Members: strings.Split(members, ","),
				Dir: filepath.Join(s.Dir, "etcd", cluster+"-"+member),
			}
			volumes = append(volumes, volume)
			if slices.ContainsFunc(ebs.Attachments, func(a types.VolumeAttachment) bool { return *a.InstanceId == master.ID }) {
				continue
			}
			if _, err := s.AWS.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &volume.ID, InstanceId: &master.ID, Device: &volume.Device}); err != nil {
				return nil, err
			}
		}
	}
	if len(volumes) == 0 {
		return nil, errors.New("no etcd volume is in " + master.Zone)
	}
	return volumes, nil
}
