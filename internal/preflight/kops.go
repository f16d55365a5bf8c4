package preflight

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
)

var firstWithRoleFilter = version.MajorMinor(1, 31)

// checkKops makes sure that an update, and the machines that boot after it, would change keys and nothing else.
func (p *Preflight) checkKops(ctx context.Context, roster roll.Roster) (findings []finding.Finding) {
	terraform := check.Terraformed(roster.Groups)
	updatedByOthers := terraform || p.HasApplyCommand
	if updatedByOthers {
		p.useThreeNodeRolls("the cluster is not updated by rotator's own `kops update cluster`, which alone can be filtered by role")
	}
	if terraform {
		findings = check.Terraform(p.Course, p.HasApplyCommand)
	}
	applied, err := p.Store.Cluster.AppliedVersion(ctx)
	if err != nil {
		findings = append(findings, finding.Failure("cannot tell which kOps last updated the cluster", err))
	} else {
		findings = append(findings, p.checkUpdate(ctx, applied, terraform)...)
	}
	release, _ := version.ParseGeneric(applied) // nil for a build that is no release
	ofKarpenter, pools := p.checkKarpenter(ctx, release, updatedByOthers)
	findings = slices.Concat(findings, ofKarpenter, check.Gossip(p.Course, p.Store.Cluster, release))
	// With no group listed, preflight refuses already.
	if len(roster.Groups) == 0 {
		return findings
	}
	return slices.Concat(findings, p.checkUserData(ctx, roster), p.checkUnrolled(ctx, roster, pools))
}

// checkUpdate falls back to three node rolls where node groups cannot be updated alone.
func (p *Preflight) checkUpdate(ctx context.Context, applied string, terraform bool) []finding.Finding {
	hint := fmt.Sprintf("put kOps %s on PATH, or name it with --kops", applied)
	installed, err := p.Kops.Version(ctx)
	if err != nil {
		return finding.Blocker("kops-missing", finding.Remedy(err, hint), "cannot run kops: %v", err).Unless(terraform || p.HasApplyCommand).Alone()
	}
	if installed != applied {
		return finding.Blocker("kops-version", hint, "kops is version %s and the cluster was last updated by %s, so an update would change more than keys", installed, applied).Alone()
	}
	if parsed, err := version.ParseGeneric(applied); err != nil || !parsed.AtLeast(firstWithRoleFilter) {
		p.useThreeNodeRolls("kOps before 1.31 cannot update node groups alone")
	}
	// Midway, what is pending may be the rotation's own keys, so it is of interest only after an edit.
	starting := p.Course.Kind == intent.Starting
	if terraform || !starting && p.Course.State().SpecHash == p.Store.Cluster.SpecHash {
		return nil
	}
	changes, err := p.Kops.Pending(ctx)
	if err != nil {
		return finding.Failure("cannot tell whether kOps has changes pending", err).Unless(!starting && p.Course.Overrides.ApplyPendingChanges).Alone()
	}
	findings := check.Pending(p.Course, changes)
	if starting && p.Course.RollsNodesTwice() && len(finding.Blocking(findings)) == 0 {
		p.tryUpdatingNodesAlone(ctx)
	}
	return findings
}

func (p *Preflight) tryUpdatingNodesAlone(ctx context.Context) {
	switch changes, err := p.Kops.Pending(ctx, kops.Node); {
	case err != nil:
		p.useThreeNodeRolls("a dry run of updating node groups alone failed")
	case len(changes) > 0:
		p.useThreeNodeRolls("updating node groups alone would also change " + words.Some(changes))
	}
}

func (p *Preflight) useThreeNodeRolls(reason string) {
	plannedTwo := p.Course.RollsNodesTwice()
	p.Journal.Edit(func(state *checkpoint.State) { state.NodeRolls = 3 })
	if plannedTwo {
		often := "three times, not twice"
		if p.Course.RollsOfEachNode() == 2 {
			often = "twice, not once"
		}
		p.Course.Note("Each node is replaced %s: %s.", often, reason)
		p.Course.Replan()
	}
}

// checkUserData finds groups whose next machine could never be judged. Midway, an update mends such a template.
func (p *Preflight) checkUserData(ctx context.Context, roster roll.Roster) []finding.Finding {
	var subjects []report.Subject
	for _, group := range roster.Groups {
		if p.Course.Kind != intent.Starting || p.Course.PhaseReplacing(group.Role) == "" {
			continue
		}
		// checkUnrolled reports a template that cannot be fetched.
		if next, err := p.Machines.TemplateBoot(ctx, group.Template); err == nil && next.Flaw != nil {
			subjects = append(subjects, report.Subject{Name: group.InstanceGroup, Reason: next.Flaw.Error()})
		}
	}
	return finding.Blocker("user-data-unreadable", "have `kops update cluster --yes` write them again", "rotator cannot tell which keys some launch templates hold").
		Unless(p.Course.State().Emergency() && p.Course.Overrides.ApplyPendingChanges).About(subjects)
}
