package check

import (
	"maps"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// SpecsEdited keeps someone's edit from being applied along with the keys.
var SpecsEdited = finding.Blocker("specs-edited", "undo the edit, or pass --apply-pending-changes to apply it along with the keys",
	"the cluster's specs were edited since the rotation began")

// Roles refuses an instance group whose machines rotator could not judge.
func Roles(groups []kops.InstanceGroup) (findings []finding.Finding) {
	for _, group := range groups {
		if !slices.Contains([]kops.Role{kops.ControlPlane, kops.APIServer, kops.Node, kops.Bastion}, group.Role) {
			findings = append(findings, finding.Blocker("unknown-role", "follow kOps' own procedure", "instance group %s has the role %q, which rotator does not know", group.Name, group.Role))
		}
	}
	return findings
}

// Groups finds the Auto Scaling groups that would not replace their machines.
func Groups(course *intent.Course, groups []roll.Group) (findings []finding.Finding) {
	if !slices.ContainsFunc(groups, func(group roll.Group) bool { return group.Role == kops.ControlPlane }) {
		return finding.Blocker("no-control-plane", "check that the AWS credentials are those of the cluster's account", "AWS lists no control-plane group of %s", course.State().Cluster).Alone()
	}
	rolling := course.PhaseDrainingNodes()
	for _, group := range groups {
		switch {
		case group.Template.ID == "":
			findings = append(findings, finding.Blocker("no-launch-template", "update the cluster with a current kOps", "%s has no launch template", group.Name))
		case len(group.Suspended) > 0 && group.Desired > 0 && course.Reaches(group.Role):
			findings = append(findings, finding.Blocker("suspended-processes", "resume them, and take them out of the group's suspendProcesses",
				"%s would not replace an instance, because it has suspended %s", group.Name, words.Some(group.Suspended)))
		case group.Role != kops.Node || group.Desired == 0 || rolling == "":
			// No node of it is rolled, so its limits do not matter.
		case group.ByHand():
			findings = append(findings, finding.Warning("replaced-by-hand", "",
				"%s sets drainAndTerminate to false, so rotator will pause for you to replace its nodes", group.InstanceGroup).In(rolling))
		case group.Stuck(course.Pace()):
			findings = append(findings, finding.Blocker("no-room-to-roll", "pass --max-unavailable 1, or loosen the group's rollingUpdate",
				"no node of %s may be added and none may be missing", group.InstanceGroup).In(rolling))
		}
	}
	return findings
}

// Terraformed reports whether Terraform owns the launch templates.
func Terraformed(groups []roll.Group) bool {
	return slices.ContainsFunc(groups, func(group roll.Group) bool { return group.Pinned })
}

// OnlyTarget names a group's machine that is a load balancer's one healthy target.
func OnlyTarget(group roll.Group, machines []roll.Machine, balancer string, targets map[string]cloud.TargetState) []report.Subject {
	healthy := slices.DeleteFunc(slices.Collect(maps.Keys(targets)), func(id string) bool { return targets[id] != cloud.Healthy })
	inGroup := func(machine roll.Machine) bool { return machine.Group == group.Name && machine.ID == healthy[0] }
	if len(healthy) != 1 || !slices.ContainsFunc(machines, inGroup) {
		return nil
	}
	return []report.Subject{{Name: healthy[0], Group: group.InstanceGroup, Reason: "the only healthy target of " + balancer}}
}
