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

var (
	firstWithRoleFilter = version.MajorMinor(1, 31)
	// From 1.36 on, the workers of a gossip cluster find the API at its Network Load Balancer, if it has one.
	firstWithHybridGossip = version.MajorMinor(1, 36)
	ciliumGossipPatch     = version.MustParseGeneric("1.35.2")
)

// checkKops makes sure that an update, and the machines that boot after it, would change keys and nothing else.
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
		findings = append(findings, failure("cannot tell which kOps last updated the cluster", err))
	} else {
		findings = append(findings, r.checkUpdate(ctx, applied, terraform)...)
	}
	release, _ := version.ParseGeneric(applied) // nil for a build that is no release
	ofKarpenter, pools := r.checkKarpenter(ctx, release, updatedByOthers)
	findings = slices.Concat(findings, ofKarpenter, r.checkGossip(release))
	// With no group listed, preflight refuses already.
	if len(fleet.Groups) == 0 {
		return findings
	}
	return slices.Concat(findings, r.checkUserData(ctx, fleet), r.checkUnrolled(ctx, fleet, pools))
}

// checkUpdate falls back to three node rolls where node groups cannot be updated alone.
func (r *Run) checkUpdate(ctx context.Context, applied string, terraform bool) []finding {
	hint := fmt.Sprintf("put kOps %s on PATH, or name it with --kops", applied)
	installed, err := r.edges.Kops.Version(ctx)
	if err != nil {
		return []finding{blocker("kops-missing", remedy(err, hint), "cannot run kops: %v", err).unless(terraform || r.edges.Apply != nil)}
	}
	if installed != applied {
		return []finding{blocker("kops-version", hint, "kops is version %s and the cluster was last updated by %s, so an update would change more than keys", installed, applied)}
	}
	if parsed, err := version.ParseGeneric(applied); err != nil || !parsed.AtLeast(firstWithRoleFilter) {
		r.useThreeNodeRolls("kOps before 1.31 cannot update node groups alone")
	}
	// Midway, what is pending may be the rotation's own keys, so it is of interest only after an edit.
	if terraform || r.kind != starting && r.state.SpecHash == r.edges.Cluster.SpecHash {
		return nil
	}
	findings := r.checkPending(ctx)
	if r.kind == starting && r.plansTwoNodeRolls() && len(blocking(findings)) == 0 {
		r.tryUpdatingNodesAlone(ctx)
	}
	return findings
}

// checkUserData finds groups whose next machine could never be judged. Midway, an update mends such a template.
func (r *Run) checkUserData(ctx context.Context, fleet roll.Fleet) []finding {
	var subjects []report.Subject
	for _, group := range fleet.Groups {
		if r.kind != starting || r.phaseReplacing(group.Role) == "" {
			continue
		}
		// checkUnrolled reports a template that cannot be fetched.
		if next, err := r.templateBoot(ctx, group.Template); err == nil && next.flaw != nil {
			subjects = append(subjects, report.Subject{Name: group.InstanceGroup, Reason: next.flaw.Error()})
		}
	}
	return blocker("user-data-unreadable", "have `kops update cluster --yes` write them again", "rotator cannot tell which keys some launch templates hold").
		unless(r.state.Strategy == phases.Emergency && r.options.Overrides.ApplyPendingChanges).about(subjects)
}

func (r *Run) checkGossip(release *version.Version) []finding {
	phase := r.phaseReplacing(kops.ControlPlane)
	if phase == "" || !ciliumLosesMasters(r.edges.Cluster, release) {
		return nil
	}
	return []finding{warning("gossip-cilium", "move the cluster to dns=none or a DNS zone, or run `kubectl -n kube-system rollout restart daemonset cilium` after each new master",
		"with gossip, Cilium's agents can stay on the addresses of masters that have been replaced").in(phase)}
}

// ciliumLosesMasters is true where Cilium's pods know the masters only from the copy of /etc/hosts that they start with.
func ciliumLosesMasters(cluster *kops.Cluster, release *version.Version) bool {
	switch {
	case !cluster.UsesGossip() || cluster.Spec.Networking.Cilium == nil || release == nil:
		return false
	case release.AtLeast(firstWithHybridGossip):
		return cluster.Spec.API.LoadBalancer.Class != "Network"
	}
	return release.LessThan(ciliumGossipPatch)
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
		return []finding{failure("cannot tell whether kOps has changes pending", err).unless(r.kind != starting && r.options.Overrides.ApplyPendingChanges)}
	}
	var subjects []report.Subject
	for _, change := range changes {
		subjects = append(subjects, report.Subject{Name: change, Reason: "would change"})
	}
	// A graceful rotation can wait to begin until they have been applied.
	hint, mayInclude := "review and apply them with `kops update cluster`", r.state.Strategy == phases.Emergency || r.kind != starting
	if r.kind != starting {
		hint = "undo the edit"
	}
	if mayInclude {
		hint += ", or pass --apply-pending-changes"
	}
	return blocker("pending-changes", hint, "kOps has changes pending, which would be applied along with the keys").
		unless(mayInclude && r.options.Overrides.ApplyPendingChanges).about(subjects)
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
