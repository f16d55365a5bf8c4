package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

var specsEdited = blocker("specs-edited", "undo the edit, or pass --apply-pending-changes to apply it along with the keys",
	"the cluster's specs were edited since the rotation began")

// preflight runs every check, whatever the others found. It writes nothing.
func (r *Run) preflight(ctx context.Context) ([]finding, roll.Fleet) {
	if r.kind == starting { // the last rotation's record says nothing of this one
		r.baseline.record.Store(nil)
	}
	var findings []finding
	for _, err := range r.unreadable {
		findings = append(findings, failure("the state store", err))
	}
	for _, group := range r.edges.Cluster.Groups {
		if !slices.Contains([]kops.Role{kops.ControlPlane, kops.APIServer, kops.Node, kops.Bastion}, group.Role) {
			findings = append(findings, blocker("unknown-role", "follow kOps' own procedure", "instance group %s has the role %q, which rotator does not know", group.Name, group.Role))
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
		findings = append(findings, r.checkAccess(ctx, fleet)...)
	}
	plannedTwoRolls := r.plansTwoNodeRolls()
	findings = append(findings, r.checkKops(ctx, fleet)...)
	// Only a graceful start needs a sound cluster: any other run may be what mends it.
	needsHealth := r.kind == starting && r.state.Strategy == phases.Graceful
	if needsHealth && err == nil && r.identity().Signer.CanSign() {
		findings = append(findings, r.checkHealth(ctx, fleet)...)
		findings = append(findings, r.checkHandRotation(ctx, fleet)...)
	}
	if plannedTwoRolls && !r.plansTwoNodeRolls() { // checkKops fell back to three
		if err := r.replan(); err != nil {
			findings = append(findings, failure("planning", err))
		}
	}
	return slices.Concat(findings, r.checkExpiry(fleet), r.checkWayOut(ctx)), fleet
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
			findings = append(findings, blocker("no-signing-key", "restore it, or promote a complete key with `kops promote keypair`", "%s has no signing key with both a certificate and a private key", name))
		}
		if own, given := r.options.OwnKeys[name]; given {
			if err := keyset.Admits(own, time.Now()); err != nil {
				findings = append(findings, blocker("own-key-unusable", "issue a keypair that meets these", "your keypair for %s cannot be used:\n%v", name, err))
			}
		}
	}
	return findings
}

// checkExpiry looks at the keys that must keep working for a while.
func (r *Run) checkExpiry(fleet roll.Fleet) []finding {
	oldKeysUnused := r.state.Rollback == nil && r.state.done(phases.Reissue)
	if r.state.Strategy == phases.Emergency || oldKeysUnused {
		return nil
	}
	hint := "use --escalate"
	switch r.kind {
	case starting:
		hint = "use --strategy emergency"
	case turning: // into a rollback
		hint = "keep the new keys"
	}
	end := time.Now().Add(time.Duration(r.estimate(fleet).Seconds) * time.Second)
	var findings []finding
	for _, name := range r.state.keysetNames() {
		key := r.key(name, r.state.Keys[name].From)
		// Tokens are verified with the bare public key, which has no expiry.
		if key.Certificate == nil || name == phases.ServiceAccount {
			continue
		}
		switch expiry := key.Certificate.NotAfter; {
		case expiry.Before(time.Now()):
			findings = append(findings, blocker("key-expired", hint, "key %s of %s expired on %s", key.ID, name, expiry.Format(time.DateOnly)))
		case expiry.Before(end):
			findings = append(findings, warning("key-expires-soon", "raise --max-surge, or use --strategy emergency", "key %s of %s expires at %s, before the rotation is likely to end", key.ID, name, expiry.Format(time.RFC3339)))
		}
	}
	return findings
}

func (r *Run) checkGroups(fleet roll.Fleet) []finding {
	var findings []finding
	if !slices.ContainsFunc(fleet.Groups, func(group roll.Group) bool { return group.Role == kops.ControlPlane }) {
		return []finding{blocker("no-control-plane", "check that the AWS credentials are those of the cluster's account", "AWS lists no control-plane group of %s", r.edges.Cluster.Name)}
	}
	if slices.Contains(r.shape.Keysets, "etcd-peers-ca-cilium") && r.selected().Does(phases.ReplaceMasters) {
		findings = append(findings, warning("cilium-etcd-unproven", "--master-interval gives each member time to rejoin", "unproven: the health of Cilium's etcd between two masters, because no API server talks to it"))
	}
	for _, group := range fleet.Groups {
		switch {
		case group.Template.ID == "":
			findings = append(findings, blocker("no-launch-template", "update the cluster with a current kOps", "%s has no launch template", group.Name))
		case len(group.Suspended) > 0 && group.Desired > 0 && r.reaches(group.Role):
			findings = append(findings, blocker("suspended-processes", "resume them, and take them out of the group's suspendProcesses", "%s would not replace an instance, because it has suspended %s", group.Name, words.Some(group.Suspended)))
		case group.Role != kops.Node || group.Desired == 0 || !r.selected().Does(phases.ReplaceNodes):
			// No node of it is rolled, so its limits do not matter.
		case group.ByHand():
			findings = append(findings, warning("replaced-by-hand", "", "%s sets drainAndTerminate to false, so rotator will pause for you to replace its nodes", group.InstanceGroup).in(r.phaseOf(phases.ReplaceNodes)))
		case group.Stuck(r.pace()):
			findings = append(findings, blocker("no-room-to-roll", "pass --max-unavailable 1, or loosen the group's rollingUpdate", "no node of %s may be added and none may be missing", group.InstanceGroup).in(r.phaseOf(phases.ReplaceNodes)))
		}
	}
	return findings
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
	return blocker("rotation-by-hand", "finish that step with `kops rolling-update cluster --yes`", "a rotation of %s was begun by hand, and its last step has not reached every machine", words.Some(begun)).about(behind)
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
