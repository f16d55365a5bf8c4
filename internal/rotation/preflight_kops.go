package rotation

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

var firstWithRoleFilter = version.MajorMinor(1, 31)

// checkKops makes sure that an update would change keys and nothing else. Where node
// groups cannot be updated alone, it falls back to three node rolls.
func (r *Run) checkKops(ctx context.Context, fleet roll.Fleet) []finding {
	terraform := terraformed(fleet)
	updatedByOthers := terraform || r.edges.Apply != nil
	if updatedByOthers {
		r.useThreeNodeRolls("the cluster is not updated by rotator's own `kops update cluster`, which alone can be filtered by role")
	}
	var findings []finding
	if terraform {
		findings = r.terraformWarnings()
	}
	applied, err := r.edges.Cluster.AppliedVersion(ctx)
	if err != nil {
		return append(findings, failure("cannot tell which kOps last updated the cluster", err))
	}
	hint := fmt.Sprintf("put kOps %s on PATH, or name it with --kops", applied)
	installed, err := r.edges.Kops.Version(ctx)
	if err != nil {
		return append(findings, blocker("kops-missing", hint, "cannot run kops: %v", err).unless(updatedByOthers))
	}
	if installed != applied {
		return append(findings, blocker("kops-version", hint, "kops is version %s and the cluster was last updated by %s, so an update would change more than keys", installed, applied))
	}
	if parsed, err := version.ParseGeneric(applied); err != nil || !parsed.AtLeast(firstWithRoleFilter) {
		r.useThreeNodeRolls("kOps before 1.31 cannot update node groups alone")
	}
	// Midway, what is pending may be the rotation's own keys.
	if r.kind != starting || terraform {
		return findings
	}
	findings = append(findings, r.checkPending(ctx)...)
	if r.plansTwoNodeRolls() && len(blocking(findings)) == 0 {
		r.tryUpdatingNodesAlone(ctx)
	}
	return findings
}

func terraformed(fleet roll.Fleet) bool {
	return slices.ContainsFunc(fleet.Groups, func(group roll.Group) bool { return group.Pinned })
}

func (r *Run) terraformWarnings() []finding {
	var warnings []finding
	if r.edges.Apply == nil {
		warnings = append(warnings, warning("terraform-pauses", "--apply-command does it for you", "Terraform owns the launch templates, so rotator will pause each time that they need applying"))
	}
	if r.kind == starting {
		warnings = append(warnings, warning("terraform-unseen", "check that `terraform plan` is empty", "rotator cannot see changes that are pending in Terraform"))
	}
	return warnings
}

func (r *Run) checkPending(ctx context.Context) []finding {
	changes, err := r.edges.Kops.Pending(ctx)
	if err != nil {
		return []finding{failure("cannot tell whether kOps has changes pending", err)}
	}
	var subjects []report.Subject
	for _, change := range changes {
		subjects = append(subjects, report.Subject{Name: change, Reason: "would change"})
	}
	hint, emergency := "review and apply them with `kops update cluster`", r.state.Strategy == phases.Emergency
	if emergency {
		hint += ", or pass --apply-pending-changes"
	}
	return blocker("pending-changes", hint, "kOps has changes pending, which would be applied along with the keys").
		unless(emergency && r.options.Overrides.ApplyPendingChanges).about(subjects)
}

func (r *Run) tryUpdatingNodesAlone(ctx context.Context) {
	switch changes, err := r.edges.Kops.Pending(ctx, kops.Node); {
	case err != nil:
		r.useThreeNodeRolls("a dry run of updating node groups alone failed")
	case len(changes) > 0:
		r.useThreeNodeRolls("updating node groups alone would also change " + words.Some(changes))
	}
}

// plansTwoNodeRolls is false too when nodes hold no rotated CA: only a plan that narrows them repairs masters.
func (r *Run) plansTwoNodeRolls() bool {
	return r.state.NodeRolls == 2 && r.Plan.Does(phases.RepairMasters)
}

func (r *Run) useThreeNodeRolls(reason string) {
	if r.plansTwoNodeRolls() {
		r.notes = append(r.notes, "Each node is replaced three times, not twice: "+reason+".")
	}
	r.state.NodeRolls = 3
}
