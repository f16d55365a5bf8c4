package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

var (
	specsEdited = blocker("undo the edit, or pass --apply-pending-changes to apply it along with the keys",
		"the cluster's specs were edited since the rotation began")
	firstWithRoleFilter = version.MajorMinor(1, 31)
)

// preflight runs every check, whatever the others found. It writes nothing.
func (r *Run) preflight(ctx context.Context) ([]finding, roll.Fleet) {
	var findings []finding
	for _, err := range r.unreadable {
		findings = append(findings, failure("the state store", err))
	}
	for _, group := range r.edges.Cluster.Groups {
		if !slices.Contains([]kops.Role{kops.ControlPlane, kops.APIServer, kops.Node, kops.Bastion}, group.Role) {
			findings = append(findings, blocker("follow kOps' own procedure", "instance group %s has the role %q, which rotator does not know", group.Name, group.Role))
		}
	}
	findings = append(findings, r.checkKeys()...)
	if r.state.SpecHash != r.edges.Cluster.SpecHash {
		findings = append(findings, specsEdited.unless(r.options.Overrides.ApplyPendingChanges))
	}

	r.useIdentity()
	_ = r.learnProfiles(ctx) // describe has noted what cannot be read
	fleet, err := r.survey(ctx, "")
	if err != nil {
		findings = append(findings, failure("cannot list the cluster's machines", err))
	} else {
		findings = append(findings, r.checkGroups(fleet)...)
	}
	nodeRolls := r.state.NodeRolls
	findings = append(findings, r.checkKops(ctx, fleet)...)
	if err == nil && r.kind == starting && r.state.Strategy == phases.Graceful && r.identity().Signer.CanSign() {
		findings = append(findings, r.checkHealth(ctx, fleet)...)
		findings = append(findings, r.checkHandRotation(ctx, fleet)...)
	}
	if r.state.NodeRolls != nodeRolls && r.Plan.Does(phases.RepairMasters) {
		if err := r.replan(); err != nil {
			findings = append(findings, failure("planning", err))
		}
	}
	return append(findings, r.checkExpiry(fleet)...), fleet
}

func (r *Run) checkKeys() []finding {
	var findings []finding
	for _, name := range r.state.keysetNames() {
		keyset, readable := r.keysets[name]
		if !readable || r.kind == resuming {
			continue
		}
		from := r.key(name, r.state.Keys[name].From)
		if !from.CanSign() {
			findings = append(findings, blocker("restore it, or promote a complete key with `kops promote keypair`", "%s has no signing key with both a certificate and a private key", name))
		}
		if own, given := r.options.OwnKeys[name]; given {
			if err := keyset.Admits(own, time.Now()); err != nil {
				findings = append(findings, blocker("issue a keypair that meets these", "your keypair for %s cannot be used:\n%v", name, err))
			}
		}
	}
	return findings
}

// checkExpiry looks at the keys that must keep working for a while.
func (r *Run) checkExpiry(fleet roll.Fleet) []finding {
	if r.state.Strategy == phases.Emergency {
		return nil
	}
	end := time.Now().Add(time.Duration(r.estimate(fleet).Seconds) * time.Second)
	var findings []finding
	for _, name := range r.state.keysetNames() {
		key := r.key(name, r.state.Keys[name].From)
		// Tokens are verified with the bare public key, which has no expiry.
		if key.Certificate == nil || name == phases.ServiceAccount || r.state.Rollback == nil && r.state.done(phases.Reissue) {
			continue
		}
		switch expiry := key.Certificate.NotAfter; {
		case expiry.Before(time.Now()):
			hint := "use --escalate"
			if r.kind == starting {
				hint = "use --strategy emergency"
			} else if r.state.finished() || r.state.Rollback != nil && r.kind == turning {
				hint = "keep the new keys"
			}
			findings = append(findings, blocker(hint, "key %s of %s expired on %s", key.ID, name, expiry.Format(time.DateOnly)))
		case expiry.Before(end):
			findings = append(findings, warning("raise --max-surge, or use --strategy emergency", "key %s of %s expires at %s, before the rotation is likely to end", key.ID, name, expiry.Format(time.RFC3339)))
		}
	}
	return findings
}

func (r *Run) checkGroups(fleet roll.Fleet) []finding {
	var findings []finding
	if !slices.ContainsFunc(fleet.Groups, func(group roll.Group) bool { return group.Role == kops.ControlPlane }) {
		return []finding{blocker("check that the AWS credentials are those of the cluster's account", "AWS lists no control-plane group of %s", r.edges.Cluster.Name)}
	}
	if slices.Contains(r.shape.Keysets, "etcd-peers-ca-cilium") && r.selected().Does(phases.ReplaceMasters) {
		findings = append(findings, warning("--master-interval gives each member time to rejoin", "unproven: the health of Cilium's etcd between two masters, because no API server talks to it"))
	}
	for _, group := range fleet.Groups {
		switch {
		case group.Template.ID == "":
			findings = append(findings, blocker("update the cluster with a current kOps", "%s has no launch template", group.Name))
		case len(group.Suspended) > 0 && group.Desired > 0 && r.reaches(group.Role):
			findings = append(findings, blocker("resume them, and take them out of the group's suspendProcesses", "%s would not replace an instance, because it has suspended %s", group.Name, words.Some(group.Suspended)))
		case group.Role != kops.Node || group.Desired == 0 || !r.selected().Does(phases.ReplaceNodes):
		case group.ByHand():
			findings = append(findings, warning("", "%s sets drainAndTerminate to false, so rotator will pause for you to replace its nodes", group.InstanceGroup))
		case group.Stuck(r.pace()):
			findings = append(findings, blocker("pass --max-unavailable 1, or loosen the group's rollingUpdate", "no node of %s may be added and none may be missing", group.InstanceGroup))
		}
	}
	return findings
}

func terraformed(fleet roll.Fleet) bool {
	return slices.ContainsFunc(fleet.Groups, func(group roll.Group) bool { return group.Pinned })
}

func (r *Run) checkKops(ctx context.Context, fleet roll.Fleet) []finding {
	external := terraformed(fleet) || r.edges.Apply != nil
	if external {
		r.fallBack("the cluster is not updated by rotator's own `kops update cluster`, which alone can be filtered by role")
	}
	var findings []finding
	if terraformed(fleet) {
		if r.edges.Apply == nil {
			findings = append(findings, warning("--apply-command does it for you", "Terraform owns the launch templates, so rotator will pause each time that they need applying"))
		}
		if r.kind == starting {
			findings = append(findings, warning("check that `terraform plan` is empty", "rotator cannot see changes that are pending in Terraform"))
		}
	}
	applied, err := r.edges.Cluster.AppliedVersion(ctx)
	if err != nil {
		return append(findings, failure("cannot tell which kOps last updated the cluster", err))
	}
	hint := fmt.Sprintf("put kOps %s on PATH, or name it with --kops", applied)
	switch installed, err := r.edges.Kops.Version(ctx); {
	case err != nil:
		return append(findings, blocker(hint, "cannot run kops: %v", err).unless(external))
	case installed != applied:
		return append(findings, blocker(hint, "kops is version %s and the cluster was last updated by %s, so an update would change more than keys", installed, applied))
	case r.kind != starting || terraformed(fleet):
	default:
		findings = append(findings, r.checkPending(ctx)...)
	}
	if parsed, err := version.ParseGeneric(applied); err != nil || !parsed.AtLeast(firstWithRoleFilter) {
		r.fallBack("kOps before 1.31 cannot update node groups alone")
	}
	if r.kind == starting && r.state.NodeRolls == 2 && r.Plan.Does(phases.RepairMasters) && len(blocking(findings)) == 0 {
		if changes, err := r.edges.Kops.Pending(ctx, kops.Node); err != nil {
			r.fallBack("a dry run of updating node groups alone failed")
		} else if len(changes) > 0 {
			r.fallBack("updating node groups alone would also change " + words.Some(changes))
		}
	}
	return findings
}

func (r *Run) fallBack(reason string) {
	if r.state.NodeRolls == 2 && r.Plan.Does(phases.RepairMasters) {
		r.notes = append(r.notes, "Each node is replaced three times, not twice: "+reason+".")
	}
	r.state.NodeRolls = 3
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
	return blocker(hint, "kOps has changes pending, which would be applied along with the keys").
		unless(emergency && r.options.Overrides.ApplyPendingChanges).about(subjects)
}

func (r *Run) checkHealth(ctx context.Context, fleet roll.Fleet) []finding {
	if err := r.sync(ctx); err != nil {
		return []finding{blocker("check the kubeconfig's address, or use --strategy emergency if the API is down for good", "cannot reach the Kubernetes API: %v", err)}
	}
	findings, err := r.masterHealth(ctx, fleet, "")
	if err != nil {
		findings = append(findings, failure("cannot tell whether the masters are healthy", err))
	}
	var unready []report.Subject
	for _, machine := range fleet.Machines {
		// One that an autoscaler launched a moment ago is no sign of ill health.
		node, joined := r.edges.Kube.NodeOf(machine.ID)
		if isNodeRole(machine) && machine.State == cloud.Running && !node.Ready && (joined && time.Since(node.CreatedAt) > time.Minute || time.Since(machine.LaunchedAt) > 10*time.Minute) {
			unready = append(unready, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: "has no ready Node"})
		}
	}
	return append(findings, blocker("mend or terminate them", "the nodes are not all healthy").about(unready)...)
}

// checkHandRotation refuses where new masters would present a key that running machines may lack.
func (r *Run) checkHandRotation(ctx context.Context, fleet roll.Fleet) []finding {
	var begun []string
	for _, name := range r.shape.Keysets {
		if len(r.keysets[name].TrustedIDs()) > 1 {
			begun = append(begun, name)
		}
	}
	if len(begun) == 0 {
		return nil
	}
	r.notes = append(r.notes, fmt.Sprintf("More than one key is trusted in %s. A rotation takes all of them as old.", words.Some(begun)))
	var behind []report.Subject
	for _, group := range fleet.Groups {
		if !group.Role.IsMaster() && !slices.ContainsFunc(begun, phases.HeldByNodes) {
			continue
		}
		subjects, err := r.behindTemplate(ctx, fleet, group)
		if err != nil {
			return []finding{failure("cannot read a launch template", err)}
		}
		behind = append(behind, subjects...)
	}
	return blocker("finish that step with `kops rolling-update cluster --yes`", "a rotation of %s was begun by hand, and its last step has not reached every machine", words.Some(begun)).about(behind)
}

// behindTemplate lists the machines of a group that did not boot as its next one would.
func (r *Run) behindTemplate(ctx context.Context, fleet roll.Fleet, group roll.Group) ([]report.Subject, error) {
	next, err := r.templateBoot(ctx, group.Template)
	if err != nil {
		return nil, err
	}
	var behind []report.Subject
	for _, machine := range fleet.Machines {
		if machine.Group != group.Name || !machine.Alive() {
			continue
		}
		boot, err := r.instanceBoot(ctx, machine.Instance)
		if err != nil {
			return nil, err
		}
		if boot.ConfigHash != next.ConfigHash || !slices.Equal(boot.RootCAs, next.RootCAs) {
			behind = append(behind, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: "booted before the last update"})
		}
	}
	return behind, nil
}
