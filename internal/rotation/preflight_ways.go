package rotation

import (
	"context"
	"slices"

	"rotator/internal/report"
)

// checkWayOut finds what would keep this run from ending as it says.
func (r *Run) checkWayOut(ctx context.Context) []finding {
	return slices.Concat(r.checkListings(ctx), r.checkArchive(ctx), r.checkRevival(), r.checkRewrite(ctx), r.checkDiscoveryService())
}

// checkListings finds files that can be read although the store does not list them. kOps would miss them too.
func (r *Run) checkListings(ctx context.Context) []finding {
	inventory, err := r.edges.Cloud.Inventory(ctx)
	if err != nil {
		return []finding{failure("cannot compare the instance groups with AWS", err)}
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
	groups, err := r.edges.Cluster.UnlistedGroups(ctx, union(names, nil))
	if err != nil {
		return []finding{failure("cannot compare the instance groups with AWS", err)}
	}
	var subjects []report.Subject
	for _, name := range groups {
		subjects = append(subjects, report.Subject{Name: name, Reason: "an instance group"})
	}
	for _, name := range r.unlisted {
		subjects = append(subjects, report.Subject{Name: name, Reason: "a keyset or a secret"})
	}
	return blocker("listing-incomplete", "check the s3:ListBucket permission, and any proxy or gateway in front of the store",
		"the state store's listing leaves out files that are there, so the rotation could miss others").about(subjects)
}
