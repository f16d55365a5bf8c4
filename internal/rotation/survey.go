package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// reaches reports whether machines of a role hold anything that is rotated.
func (r *Run) reaches(role kops.Role) bool {
	return slices.ContainsFunc(r.state.Credentials, func(name string) bool {
		if role.IsMaster() {
			return name != phases.Tokens || r.shape.TokenAuthFile
		}
		return role == kops.Node && (phases.HeldByNodes(name) || name == phases.LeafCerts)
	})
}

// launchedAfter is the time before which a machine is stale for what no template shows.
func (r *Run) launchedAfter(role kops.Role) time.Time {
	var after time.Time
	if r.state.rotates(phases.LeafCerts) && r.state.Rollback == nil {
		after = r.state.Since
	}
	if role.IsMaster() && r.secretsWrittenAt.After(after) {
		after = r.secretsWrittenAt
	}
	return after
}

// survey judges every machine at a point of trust, or at "" only lists them.
func (r *Run) survey(ctx context.Context, trust phases.Trust) (roll.Fleet, error) {
	inventory, err := r.edges.Cloud.Inventory(ctx)
	if err != nil {
		return roll.Fleet{}, err
	}
	return r.fleetOf(ctx, inventory, trust)
}

func (r *Run) surveyMasters(ctx context.Context, trust phases.Trust) (roll.Fleet, error) {
	var names []string
	for _, group := range r.edges.Cluster.Groups {
		if group.Role.IsMaster() {
			names = append(names, group.Name)
		}
	}
	inventory, err := r.edges.Cloud.InventoryOf(ctx, names)
	if err != nil {
		return roll.Fleet{}, err
	}
	return r.fleetOf(ctx, inventory, trust)
}

func (r *Run) fleetOf(ctx context.Context, inventory cloud.Inventory, trust phases.Trust) (roll.Fleet, error) {
	var fleet roll.Fleet
	groups := map[string]roll.Group{}
	for _, group := range inventory.Groups {
		if spec, known := r.edges.Cluster.Group(group.InstanceGroup); known && spec.Role != kops.Bastion {
			groups[group.Name] = roll.Group{Group: group, Role: spec.Role, Limits: spec.RollingUpdate}
			fleet.Groups = append(fleet.Groups, groups[group.Name])
		}
	}
	judge := judge{r, trust, map[verdictKey]string{}}
	reachesMasters, reachesNodes := trust != "" && r.reaches(kops.ControlPlane), trust != "" && r.reaches(kops.Node)
	fleet.Machines = make([]roll.Machine, 0, len(inventory.Instances))
	for _, instance := range inventory.Instances {
		machine := roll.Machine{Instance: instance, Role: groups[instance.Group].Role}
		if instance.Group == "" && r.isKarpenters(instance) {
			machine.Role = kops.Node
		}
		if machine.Role == "" {
			continue
		}
		if !machine.Alive() {
			r.ended[machine.ID] = true
		} else if machine.Role.IsMaster() && reachesMasters || machine.Role == kops.Node && reachesNodes {
			if err := judge.machine(ctx, &machine); err != nil {
				return roll.Fleet{}, err
			}
			// Its replacement would be just as unreadable, so the gates take it for an outsider.
			if instance.Group == "" && r.userData[instance.ID].flaw != nil {
				continue
			}
		}
		fleet.Machines = append(fleet.Machines, machine)
	}
	return fleet, nil
}

func (r *Run) isKarpenters(instance cloud.Instance) bool {
	spec, _ := r.edges.Cluster.Group(instance.InstanceGroup)
	node, _ := r.edges.Kube.NodeOf(instance.ID)
	return spec.Karpenter || node.NodePool != ""
}

// judge gives machines that booted alike one verdict.
type judge struct {
	*Run
	trust    phases.Trust
	verdicts map[verdictKey]string
}

type verdictKey struct {
	role     kops.Role
	trust    phases.Trust
	template cloud.Template
	instance string // for a machine that no group launched
}

func (j judge) machine(ctx context.Context, machine *roll.Machine) error {
	boot, err := j.instanceBoot(ctx, machine.Instance)
	if err != nil {
		return fmt.Errorf("reading the user data of %s: %w", machine.ID, err)
	}
	key := verdictKey{role: machine.Role, trust: j.trust, template: machine.Template}
	// A warm instance that still trusts the old CA would enter service only to be replaced again.
	if machine.State == cloud.Warm {
		key.trust = j.trustOfNext(j.trust)
	}
	if _, own := j.userData[machine.ID]; own {
		key.instance = machine.ID
	}
	verdict, judged := j.verdicts[key]
	if !judged {
		// Someone's update may be newer than the last look at the configs.
		if _, known := j.state.Profiles[boot.ConfigHash]; !known && key.instance == "" {
			if err := j.learnProfiles(ctx); err != nil {
				return err
			}
		}
		verdict = j.staleness(boot, machine.Role, key.trust)
		j.verdicts[key] = verdict
	}
	if verdict == "" {
		verdict = j.tooOld(*machine)
	}
	config, applied := j.configs[machine.InstanceGroup]
	machine.Stale = verdict
	machine.Unbootable = applied && boot.ConfigHash != "" && boot.ConfigHash != config.Hash
	return nil
}

// tooOld says why a machine's launch time makes it stale, or "". AWS gives that time in whole seconds.
func (r *Run) tooOld(machine roll.Machine) string {
	switch after := r.launchedAfter(machine.Role); {
	case after.IsZero() || !machine.LaunchedAt.Before(after.Add(time.Second)):
		return ""
	case after.Equal(r.state.Since):
		return "has certificates from before the rotation"
	}
	return "has the old tokens or encryption keys"
}

// staleness says why a machine that booted like this will not do at a point of trust, or "".
func (r *Run) staleness(boot boot, role kops.Role, trust phases.Trust) string {
	held := r.withRootCAs(r.state.Profiles[boot.ConfigHash], boot)
	for _, name := range r.state.keysetNames() {
		if held == nil && (role.IsMaster() || phases.HeldByNodes(name)) {
			if boot.flaw != nil {
				return "holds keys that cannot be told, because " + boot.flaw.Error()
			}
			return "booted from a configuration that is gone"
		}
		if holding, holds := held[name]; holds {
			if reason := r.state.lacks(name, holding, role, trust); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func runningMasters(fleet roll.Fleet) []cloud.Instance {
	return roll.Instances(slices.DeleteFunc(slices.Clone(fleet.Machines), func(machine roll.Machine) bool {
		return !machine.Role.IsMaster() || machine.State != cloud.Running
	}))
}

func isNodeRole(machine roll.Machine) bool { return machine.Role == kops.Node }
