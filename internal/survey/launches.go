package survey

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/checkpoint"
	"rotator/pkg/cloud"
)

// LaunchDigests stands for what each instance group that the rotation reaches would boot, its credentials apart.
// One of Karpenter's has no template.
func (s *Surveyor) LaunchDigests(ctx context.Context, groups []cloud.Group) (map[string]checkpoint.LaunchDigest, error) {
	digests := map[string]checkpoint.LaunchDigest{}
	for _, spec := range s.Store.Cluster.Groups {
		config, applied := s.Store.Configs[spec.Name]
		if !applied || !s.Course.Reaches(spec.Role) {
			continue
		}
		digest := checkpoint.LaunchDigest{Config: config.Settings}
		if i := slices.IndexFunc(groups, func(group cloud.Group) bool { return group.InstanceGroup == spec.Name }); i >= 0 {
			next, err := s.Machines.NextLaunch(ctx, groups[i])
			if err != nil {
				return nil, err
			}
			digest.Template = checkpoint.Digest(fmt.Sprintf("%q %q", next.Settings, next.Without(s.Credentials.TemplateSettings()).Template))
		}
		digests[spec.Name] = digest
	}
	return digests, nil
}
