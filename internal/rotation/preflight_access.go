package rotation

import (
	"context"
	"errors"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/store"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// Access asks what AWS and the state store would let a run do, and changes nothing.
type Access interface {
	cloud.Permissions
	// TryConditionalRead returns store.ErrUnconditional if the store ignores a condition on reading this object.
	TryConditionalRead(ctx context.Context, url string) error
}

// checkAccess finds what AWS or the state store would not let this run do.
func (r *Run) checkAccess(ctx context.Context, fleet roll.Fleet) []finding {
	if r.edges.Access == nil {
		return nil
	}
	if r.previewing {
		r.notes = append(r.notes, "Only a real run can tell whether the state store allows writes and honours their conditions, and whether AWS allows detaching and deregistering instances.")
	}
	var findings []finding
	// Any other error says nothing about conditions, and the real run tries them on writes.
	if err := r.edges.Access.TryConditionalRead(ctx, r.edges.Cluster.URL("kops-version.txt")); errors.Is(err, store.ErrUnconditional) {
		findings = append(findings, unconditionalStore(err))
	}
	needed := r.neededActions(fleet)
	if len(needed) == 0 {
		return findings
	}
	instances, templates := r.samples(fleet)
	allowed, err := r.edges.Access.Allowed(ctx, instances, templates)
	if err != nil {
		findings = append(findings, warning("permissions-unknown", "a denial will stop the run when it comes", "cannot tell whether AWS allows the rotation's writes: %v", err))
	}
	return append(findings, judgePermissions(needed, allowed, r.previewing)...)
}

func unconditionalStore(err error) finding {
	return blocker("store-ignores-conditions", "use Amazon S3, or a store that honours If-Match and If-None-Match, with no proxy that drops them",
		"%v, so two runs could hold the lease at once", err)
}

// tryConditionalWrites comes before a run's first write.
func (r *Run) tryConditionalWrites(ctx context.Context) error {
	err := store.TryConditions(ctx, r.edges.Store, r.edges.Cluster.URL("backups/rotator/conditions.txt"))
	if errors.Is(err, store.ErrUnconditional) {
		return refusal(r.verb(), []finding{unconditionalStore(err)})
	}
	return err
}

// need is an action, and the first phase that takes it.
type need struct {
	action cloud.Action
	phase  phases.Name
	reason string
}

func (r *Run) neededActions(fleet roll.Fleet) (needed []need) {
	ownKops := r.edges.Apply == nil && !terraformed(fleet)
	changesTemplates := len(r.state.Keys) > 0 || r.state.rotates(phases.EncryptionKey)
	surges := roll.Surge(r.pace().MaxSurge, len(fleet.Machines)) > 0 &&
		slices.ContainsFunc(fleet.Groups, func(group roll.Group) bool { return group.Role == kops.Node && group.Desired > 0 && !group.ByHand() })
	add := func(applies bool, action cloud.Action, reason string, steps ...phases.Action) {
		selected := r.selected()
		if i := slices.IndexFunc(selected, func(phase phases.Phase) bool { return phase.Does(steps...) }); applies && i >= 0 {
			needed = append(needed, need{action, selected[i].Name, reason})
		}
	}
	add(ownKops && changesTemplates, cloud.CreateTemplateVersion, "kops needs it to put the keys into launch templates", phases.WriteKeys)
	add(ownKops && changesTemplates, cloud.ModifyTemplate, "kops needs it to make a template's new version its default", phases.WriteKeys)
	add(true, cloud.TerminateInstances, "needed to replace machines", phases.ReplaceMasters, phases.ReplaceNodes, phases.TerminateMasters, phases.TerminateNodes)
	add(surges, cloud.TagInstances, "needed to mark the nodes that a surge detaches", phases.ReplaceNodes)
	return needed
}

// samples are one instance of each group, the oldest because EC2 surely knows it, and one template of each role.
func (r *Run) samples(fleet roll.Fleet) (instances []string, templates []cloud.Template) {
	oldest, byRole := map[string]roll.Machine{}, map[kops.Role]cloud.Template{}
	for _, machine := range fleet.Machines {
		other, found := oldest[machine.InstanceGroup]
		if machine.State == cloud.Running && r.reaches(machine.Role) && (!found || machine.LaunchedAt.Before(other.LaunchedAt)) {
			oldest[machine.InstanceGroup] = machine
		}
	}
	for _, machine := range oldest {
		instances = append(instances, machine.ID)
	}
	for _, group := range fleet.Groups {
		if group.Template.ID != "" && r.reaches(group.Role) {
			byRole[group.Role] = group.Template
		}
	}
	return instances, slices.Collect(maps.Values(byRole))
}

// judgePermissions lets a dry run pass with credentials that may write nothing: others will make the real run.
func judgePermissions(needed []need, allowed map[cloud.Action]bool, previewing bool) []finding {
	var denied []report.Subject
	var first phases.Name
	for _, n := range needed {
		if may, tried := allowed[n.action]; tried && !may {
			if denied = append(denied, report.Subject{Name: string(n.action), Reason: n.reason}); first == "" {
				first = n.phase
			}
		}
	}
	if readOnly := !slices.Contains(slices.Collect(maps.Values(allowed)), true); readOnly && previewing {
		return warning("read-only-credentials", "the real run needs the policy rotate.json (see docs/iam.md), and checks again before its first write",
			"these AWS credentials may only read, so the dry run cannot tell whether those of the real run will do").in(first).about(denied)
	}
	return blocker("permission-denied", "allow them (see docs/iam.md)", "AWS denies actions that the rotation needs").in(first).about(denied)
}
