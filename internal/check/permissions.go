package check

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/store"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// Need is an action, and the first phase that takes it.
type Need struct {
	action cloud.Action
	phase  phases.Name
	reason string
}

// Needs lists what the selected phases will ask of AWS. writesTemplates means that rotator's own kops will.
func Needs(course *intent.Course, roster roll.Roster, writesTemplates bool) (needed []Need) {
	surges := roll.Surge(course.Pace().MaxSurge, len(roster.Machines)) > 0 &&
		slices.ContainsFunc(roster.Groups, func(group roll.Group) bool { return group.Role == kops.Node && group.Desired > 0 && !group.ByHand() })
	add := func(applies bool, action cloud.Action, reason string, steps ...phases.Action) {
		if phase := course.PhaseOf(steps...); applies && phase != "" {
			needed = append(needed, Need{action, phase, reason})
		}
	}
	add(writesTemplates, cloud.CreateTemplateVersion, "kops needs it to put the keys into launch templates", phases.WriteKeys)
	add(writesTemplates, cloud.ModifyTemplate, "kops needs it to make a template's new version its default", phases.WriteKeys)
	add(true, cloud.TerminateInstances, "needed to replace machines", phases.ReplaceMasters, phases.ReplaceNodes, phases.TerminateMasters, phases.TerminateNodes)
	add(surges, cloud.TagInstances, "needed to mark the nodes that a surge detaches", phases.ReplaceNodes)
	return needed
}

// Samples are one instance of each group, the oldest because EC2 surely knows it, and one template of each role.
func Samples(course *intent.Course, roster roll.Roster) (instances []string, templates []cloud.Template) {
	oldest, byRole, reach := map[string]roll.Machine{}, map[kops.Role]cloud.Template{}, course.Reach()
	for _, machine := range roster.Machines {
		other, found := oldest[machine.InstanceGroup]
		if machine.State == cloud.Running && trust.Holds(machine.Role, reach) && (!found || machine.LaunchedAt.Before(other.LaunchedAt)) {
			oldest[machine.InstanceGroup] = machine
		}
	}
	for _, machine := range oldest {
		instances = append(instances, machine.ID)
	}
	for _, group := range roster.Groups {
		if group.Template.ID != "" && trust.Holds(group.Role, reach) {
			byRole[group.Role] = group.Template
		}
	}
	return instances, slices.Collect(maps.Values(byRole))
}

// Permissions lets a dry run pass with credentials that may write nothing: others will make the real run.
func Permissions(needed []Need, allowed map[cloud.Action]bool, dryRun bool) []finding.Finding {
	var denied []report.Subject
	var first phases.Name
	for _, n := range needed {
		if may, tried := allowed[n.action]; tried && !may {
			denied, first = append(denied, report.Subject{Name: string(n.action), Reason: n.reason}), cmp.Or(first, n.phase)
		}
	}
	if readOnly := !slices.Contains(slices.Collect(maps.Values(allowed)), true); readOnly && dryRun {
		return finding.Warning("read-only-credentials", "the real run needs the policy rotate.json (see docs/iam.md), and checks again before its first write",
			"these AWS credentials may only read, so the dry run cannot tell whether those of the real run will do").In(first).About(denied)
	}
	return finding.Blocker("permission-denied", "allow them (see docs/iam.md)", "AWS denies actions that the rotation needs").In(first).About(denied)
}

// UnconditionalStore takes an error, which counts only if it shows that the store ignores conditions.
func UnconditionalStore(err error) []finding.Finding {
	if !errors.Is(err, store.ErrUnconditional) {
		return nil
	}
	return finding.Blocker("store-ignores-conditions", "use Amazon S3, or a store that honours If-Match and If-None-Match, with no proxy that drops them",
		"%v, so two runs could hold the lease at once", err).Alone()
}
