package preflight

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

const differencesShown = 12 // of one machine

// unrolled compares what machines run with what would boot in their place.
type unrolled struct {
	*Preflight
	now      map[string]checkpoint.LaunchDigest
	running  func() kube.Running
	subjects []report.Subject
	phases   []phases.Name // in which those would be replaced
}

// checkUnrolled finds changes that were applied and never rolled, and records what would boot for the runs to come.
func (p *Preflight) checkUnrolled(ctx context.Context, roster roll.Roster, pools []kube.NodePool) []finding.Finding {
	accepted := p.Course.Overrides.ApplyPendingChanges
	u := &unrolled{Preflight: p, running: sync.OnceValue(func() kube.Running { return p.glanceAtRunning(ctx) })}
	err := u.compare(ctx, roster, pools)
	// An earlier release recorded nothing, and what it began must go on.
	unrecorded := p.Course.Kind != intent.Starting && p.Course.State().Launches == nil
	p.Journal.Edit(func(state *checkpoint.State) { state.Launches = u.now })
	if err != nil {
		return []finding.Finding{finding.Failure("cannot read a launch template or a machine's configuration", err).Unless(accepted)}
	}
	if len(u.subjects) == 0 {
		return nil
	}
	hint := "roll them out first with `kops rolling-update cluster --yes`, undo them, or pass --apply-pending-changes"
	if accepted {
		hint = ""
	}
	f := finding.Blocker("unrolled-changes", hint, "changes were applied but never rolled, and would go out along with the keys").Unless(accepted)
	f = f.BlockingIf(!unrecorded)
	first := slices.IndexFunc(p.Course.Plan, func(phase phases.Phase) bool { return slices.Contains(u.phases, phase.Name) })
	return f.In(p.Course.Plan[first].Name).About(u.subjects)
}

func (u *unrolled) compare(ctx context.Context, roster roll.Roster, pools []kube.NodePool) (err error) {
	var groups []cloud.Group
	for _, group := range roster.Groups {
		groups = append(groups, group.Group)
	}
	if u.now, err = u.Survey.LaunchDigests(ctx, groups); err != nil {
		return err
	}
	for _, group := range groups {
		if err := u.compareGroup(ctx, group, roster); err != nil {
			return err
		}
	}
	if len(pools) == 0 {
		return u.compareUnpooled(ctx, roster)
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
	return reached && u.Course.State().Launches[instanceGroup] != now && u.Course.PhaseReplacing(u.Store.RoleOf(instanceGroup)) != ""
}

func (u *unrolled) compareGroup(ctx context.Context, group cloud.Group, roster roll.Roster) error {
	if !u.matters(group.InstanceGroup) {
		return nil
	}
	next, err := u.Machines.NextLaunch(ctx, group)
	if err != nil || next.ConfigHash == "" { // checkUserData and checkGroups say why
		return err
	}
	for _, machine := range roster.Machines {
		if machine.Group != group.Name || !machine.Alive() {
			continue
		}
		old, err := u.Machines.LaunchOf(ctx, machine.Instance)
		if err != nil {
			return err
		}
		if machine.Template.Version == 0 { // EC2 does not show it yet
			old.Template = next.Template
		}
		manifests, err := u.newerManifests(ctx, machine.Instance)
		if err != nil {
			return err
		}
		u.add(machine.Instance, slices.Concat(u.inConfig(machine.Instance, old.Boot, next.Boot), u.differences(old, next), manifests))
	}
	return nil
}

func (u *unrolled) comparePool(ctx context.Context, pool kube.NodePool) error {
	next := observe.Launch{Boot: observe.BootOf(pool.UserData)}
	if !u.matters(next.InstanceGroup) {
		return nil
	}
	// The class may lag behind the store, which is where the rotation will bring it.
	next.ConfigHash = u.Store.Configs[next.InstanceGroup].Hash
	for _, claim := range pool.Claims {
		instance := cloud.Instance{ID: claim.InstanceID, InstanceGroup: next.InstanceGroup}
		old, err := u.Machines.LaunchOf(ctx, instance)
		if err != nil {
			return err
		}
		found := slices.Concat(u.inConfig(instance, old.Boot, next.Boot), u.differences(old, next))
		// Midway, the keys are reason enough for drift.
		if claim.Drifted != "" && u.Course.Kind == intent.Starting {
			found = append(found, "what Karpenter reports as "+claim.Drifted)
		}
		u.add(instance, found)
	}
	return nil
}

// compareUnpooled has only the nodeup config to go by: Karpenter's API is too old, or did not answer.
func (u *unrolled) compareUnpooled(ctx context.Context, roster roll.Roster) error {
	for _, machine := range roster.Machines {
		if machine.Group != "" || !machine.Alive() || !u.matters(machine.InstanceGroup) {
			continue
		}
		old, err := u.Machines.InstanceBoot(ctx, machine.Instance)
		if err != nil {
			return err
		}
		next := old
		next.ConfigHash = u.Store.Configs[machine.InstanceGroup].Hash
		u.add(machine.Instance, u.inConfig(machine.Instance, old, next))
	}
	return nil
}

// inConfig names what differs in the nodeup config, unless that is only the rotation's own keys.
func (u *unrolled) inConfig(instance cloud.Instance, old, next observe.Boot) []string {
	if old.Flaw != nil {
		return nil
	}
	group := instance.InstanceGroup
	_, seenInThisRotation := u.Course.State().Profiles[old.ConfigHash]
	recorded, isRecorded := u.Course.State().Launches[group]
	ownKeys := u.Course.Kind != intent.Starting && seenInThisRotation && (!isRecorded || recorded.Config == u.now[group].Config)
	var found []string
	if old.ConfigHash != next.ConfigHash && !ownKeys {
		running := u.running()
		found = check.ConfigDifferences(running.Machines[instance.ID], running.Issuer, u.Store.Configs[group])
		if len(found) == 0 && !u.leftToHandRotation(instance) {
			found = append(found, "the nodeup config")
		}
	}
	if u.Course.Kind == intent.Starting && !bytes.Equal(old.RootCAs, next.RootCAs) && !u.leftToHandRotation(instance) {
		found = append(found, "the CAs that it trusts")
	}
	return found
}

// leftToHandRotation reports whether checkHandRotation refuses for such a machine, with a hint that fits better.
func (u *unrolled) leftToHandRotation(instance cloud.Instance) bool {
	return u.Course.GracefulStart() && instance.Group != "" && check.HoldsAny(u.Store.RoleOf(instance.InstanceGroup), check.BegunByHand(u.Store.Keysets))
}

// newerManifests finds etcd's manifests that were written after a master had booted. No hash covers them.
func (u *unrolled) newerManifests(ctx context.Context, instance cloud.Instance) ([]string, error) {
	var found []string
	for _, url := range u.Store.Configs[instance.InstanceGroup].Manifests {
		manifest, err := u.Objects.Get(ctx, url)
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
		u.phases = append(u.phases, u.Course.PhaseReplacing(u.Store.RoleOf(instance.InstanceGroup)))
	}
}

// glanceAtRunning serves only to name a difference that is known to exist, so an API that is down changes no verdict.
func (p *Preflight) glanceAtRunning(ctx context.Context) kube.Running {
	ctx, cancel := context.WithTimeout(ctx, observe.Glance)
	defer cancel()
	running, err := p.Kube.Running(ctx)
	if err != nil {
		p.Course.Note("What differs in a nodeup config may go unnamed, because the Kubernetes API could not be read: %v.", err)
	}
	return running
}

// differences leaves out the template settings that this rotation replaces.
func (u *unrolled) differences(old, next observe.Launch) []string {
	own := u.Credentials.TemplateSettings()
	return check.LaunchDifferences(old.Without(own), next.Without(own))
}
