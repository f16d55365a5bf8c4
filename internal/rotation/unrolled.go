package rotation

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

const differencesShown = 12 // of one machine

// unrolled compares what machines run with what would boot in their place.
type unrolled struct {
	*Run
	now      map[string]launchDigest
	running  func() kube.Running
	subjects []report.Subject
	phases   []phases.Name // in which those would be replaced
}

// checkUnrolled finds changes that were applied and never rolled, and records what would boot for the runs to come.
func (r *Run) checkUnrolled(ctx context.Context, fleet roll.Fleet, pools []kube.NodePool) []finding {
	accepted := r.options.Overrides.ApplyPendingChanges
	u := &unrolled{Run: r, running: sync.OnceValue(func() kube.Running { return r.glanceAtRunning(ctx) })}
	err := u.compare(ctx, fleet, pools)
	// An earlier release recorded nothing, and what it began must go on.
	unrecorded := r.kind != starting && r.state.Launches == nil
	r.state.Launches = u.now
	if err != nil {
		return []finding{failure("cannot read a launch template or a machine's configuration", err).unless(accepted)}
	}
	if len(u.subjects) == 0 {
		return nil
	}
	hint := "roll them out first with `kops rolling-update cluster --yes`, undo them, or pass --apply-pending-changes"
	if accepted {
		hint = ""
	}
	f := blocker("unrolled-changes", hint, "changes were applied but never rolled, and would go out along with the keys").unless(accepted)
	f.Blocks = f.Blocks && !unrecorded
	first := slices.IndexFunc(r.Plan, func(phase phases.Phase) bool { return slices.Contains(u.phases, phase.Name) })
	return f.in(r.Plan[first].Name).about(u.subjects)
}

func (u *unrolled) compare(ctx context.Context, fleet roll.Fleet, pools []kube.NodePool) (err error) {
	var groups []cloud.Group
	for _, group := range fleet.Groups {
		groups = append(groups, group.Group)
	}
	if u.now, err = u.launchDigests(ctx, groups); err != nil {
		return err
	}
	for _, group := range groups {
		if err := u.compareGroup(ctx, group, fleet); err != nil {
			return err
		}
	}
	if len(pools) == 0 {
		return u.compareUnpooled(ctx, fleet)
	}
	for _, pool := range pools {
		if err := u.comparePool(ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

// matters is false for a group whose machines all stay, or that an earlier run of this rotation saw as it is now.
func (u *unrolled) matters(instanceGroup string) bool {
	now, reached := u.now[instanceGroup]
	return reached && u.state.Launches[instanceGroup] != now && u.phaseReplacing(u.roleOf(instanceGroup)) != ""
}

func (u *unrolled) compareGroup(ctx context.Context, group cloud.Group, fleet roll.Fleet) error {
	if !u.matters(group.InstanceGroup) {
		return nil
	}
	next, err := u.nextLaunch(ctx, group)
	if err != nil || next.ConfigHash == "" { // checkUserData and checkGroups say why
		return err
	}
	for _, machine := range fleet.Machines {
		if machine.Group != group.Name || !machine.Alive() {
			continue
		}
		old, err := u.launchOf(ctx, machine.Instance)
		if err != nil {
			return err
		}
		if machine.Template.Version == 0 { // EC2 does not show it yet
			old.template = next.template
		}
		manifests, err := u.newerManifests(ctx, machine.Instance)
		if err != nil {
			return err
		}
		u.add(machine.Instance, slices.Concat(u.inConfig(machine.Instance, old.boot, next.boot), launchDifferences(old, next), manifests))
	}
	return nil
}

func (u *unrolled) comparePool(ctx context.Context, pool kube.NodePool) error {
	next := launch{boot: bootOf(pool.UserData)}
	if !u.matters(next.InstanceGroup) {
		return nil
	}
	// The class may lag behind the store, which is where the rotation will bring it.
	next.ConfigHash = u.configs[next.InstanceGroup].Hash
	for _, claim := range pool.Claims {
		instance := cloud.Instance{ID: claim.InstanceID, InstanceGroup: next.InstanceGroup}
		old, err := u.launchOf(ctx, instance)
		if err != nil {
			return err
		}
		found := slices.Concat(u.inConfig(instance, old.boot, next.boot), launchDifferences(old, next))
		// Midway, the keys are reason enough for drift.
		if claim.Drifted != "" && u.kind == starting {
			found = append(found, "what Karpenter reports as "+claim.Drifted)
		}
		u.add(instance, found)
	}
	return nil
}

// compareUnpooled has only the nodeup config to go by: Karpenter's API is too old, or did not answer.
func (u *unrolled) compareUnpooled(ctx context.Context, fleet roll.Fleet) error {
	for _, machine := range fleet.Machines {
		if machine.Group != "" || !machine.Alive() || !u.matters(machine.InstanceGroup) {
			continue
		}
		old, err := u.instanceBoot(ctx, machine.Instance)
		if err != nil {
			return err
		}
		next := old
		next.ConfigHash = u.configs[machine.InstanceGroup].Hash
		u.add(machine.Instance, u.inConfig(machine.Instance, old, next))
	}
	return nil
}

// inConfig names what differs in the nodeup config, unless that is only the rotation's own keys.
func (u *unrolled) inConfig(instance cloud.Instance, old, next boot) []string {
	if old.flaw != nil {
		return nil
	}
	group := instance.InstanceGroup
	_, seenInThisRotation := u.state.Profiles[old.ConfigHash]
	recorded, isRecorded := u.state.Launches[group]
	ownKeys := u.kind != starting && seenInThisRotation && (!isRecorded || recorded.Config == u.now[group].Config)
	var found []string
	if old.ConfigHash != next.ConfigHash && !ownKeys {
		running := u.running()
		found = configDifferences(running.Machines[instance.ID], running.Issuer, u.configs[group])
		if len(found) == 0 && !u.leftToHandRotation(instance) {
			found = append(found, "the nodeup config")
		}
	}
	if u.kind == starting && !bytes.Equal(old.RootCAs, next.RootCAs) && !u.leftToHandRotation(instance) {
		found = append(found, "the CAs that it trusts")
	}
	return found
}

// leftToHandRotation reports whether checkHandRotation refuses for such a machine, with a hint that fits better.
func (u *unrolled) leftToHandRotation(instance cloud.Instance) bool {
	return u.kind == starting && u.state.Strategy == phases.Graceful && instance.Group != "" &&
		slices.ContainsFunc(u.shape.Keysets, func(name string) bool {
			return len(u.keysets[name].TrustedIDs()) > 1 && (u.roleOf(instance.InstanceGroup).IsMaster() || phases.HeldByNodes(name))
		})
}

// newerManifests finds etcd's manifests that were written after a master had booted. No hash covers them.
func (u *unrolled) newerManifests(ctx context.Context, instance cloud.Instance) ([]string, error) {
	var found []string
	for _, url := range u.configs[instance.InstanceGroup].Manifests {
		manifest, err := u.edges.Store.Get(ctx, url)
		if err != nil {
			return nil, err
		}
		if u.bootedBefore(instance, manifest.ModifiedAt) {
			found = append(found, "etcd's manifest "+url)
		}
	}
	return found, nil
}

// bootedBefore asks the API only for a time at which the machine may still have been booting.
func (u *unrolled) bootedBefore(instance cloud.Instance, t time.Time) bool {
	if !t.After(instance.LaunchedAt) || t.After(instance.LaunchedAt.Add(harm.TimeToJoin)) {
		return t.After(instance.LaunchedAt)
	}
	joinedAt := u.running().Machines[instance.ID].JoinedAt
	return !joinedAt.IsZero() && t.After(joinedAt)
}

func (u *unrolled) add(instance cloud.Instance, differences []string) {
	if more := len(differences) - differencesShown; more > 0 {
		differences = append(differences[:differencesShown], fmt.Sprintf("and %d more", more))
	}
	if len(differences) > 0 {
		reason := "would change: " + strings.Join(differences, "; ")
		u.subjects = append(u.subjects, report.Subject{Name: instance.ID, Group: instance.InstanceGroup, Reason: reason})
		u.phases = append(u.phases, u.phaseReplacing(u.roleOf(instance.InstanceGroup)))
	}
}

// glanceAtRunning serves only to name a difference that is known to exist, so an API that is down changes no verdict.
func (r *Run) glanceAtRunning(ctx context.Context) kube.Running {
	ctx, cancel := context.WithTimeout(ctx, apiGlance)
	defer cancel()
	running, err := r.edges.Kube.Running(ctx)
	if err != nil {
		r.notes = append(r.notes, fmt.Sprintf("What differs in a nodeup config may go unnamed, because the Kubernetes API could not be read: %v.", err))
	}
	return running
}

// phaseReplacing is the first phase still to come that replaces machines of a role, or "".
func (r *Run) phaseReplacing(role kops.Role) phases.Name {
	actions := []phases.Action{phases.ReplaceNodes, phases.TerminateNodes}
	if role.IsMaster() {
		actions = []phases.Action{phases.ReplaceMasters, phases.RepairMasters, phases.TerminateMasters}
	}
	for _, phase := range r.Plan {
		if !r.state.done(phase.Name) && phase.Does(actions...) {
			return phase.Name
		}
	}
	return ""
}
