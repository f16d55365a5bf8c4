package survey

import (
	"context"

	"rotator/internal/finding"
	"rotator/internal/report"
	"rotator/internal/words"
)

// CheckListings finds files that can be read although the store does not list them. kOps would miss them too.
func (s *Surveyor) CheckListings(ctx context.Context) []finding.Finding {
	groups, err := s.unlistedGroups(ctx)
	if err != nil {
		return finding.Failure("cannot compare the instance groups with AWS", err).Alone()
	}
	var subjects []report.Subject
	for _, name := range groups {
		subjects = append(subjects, report.Subject{Name: name, Reason: "an instance group"})
	}
	for _, name := range s.Store.Unlisted {
		subjects = append(subjects, report.Subject{Name: name, Reason: "a keyset or a secret"})
	}
	return finding.Blocker("listing-incomplete", "check the s3:ListBucket permission, and any proxy or gateway in front of the store",
		"the state store's listing leaves out files that are there, so the rotation could miss others").About(subjects)
}

func (s *Surveyor) unlistedGroups(ctx context.Context) ([]string, error) {
	inventory, err := s.Listing.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, group := range inventory.Groups {
		names = append(names, group.InstanceGroup)
	}
	for _, instance := range inventory.Instances {
		if instance.InstanceGroup != "" && instance.Alive() {
			names = append(names, instance.InstanceGroup)
		}
	}
	return s.Store.Cluster.UnlistedGroups(ctx, words.Union(names, nil))
}
