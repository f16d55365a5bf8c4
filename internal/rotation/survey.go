package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"rotator/internal/kops"
	"rotator/internal/roll"
	"rotator/internal/store"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// readConfigs reads each group's nodeup config. A group that was never applied has none.
func (r *Run) readConfigs(ctx context.Context) error {
	var mu sync.Mutex
	read := maps.Clone(r.configs)
	err := wait.Each(ctx, r.edges.Cluster.Groups, func(group kops.InstanceGroup) error {
		if group.Role == kops.Bastion {
			return nil
		}
		config, err := r.edges.Cluster.NodeupConfig(ctx, group, r.configs[group.Name])
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			read[group.Name] = config
		}
		return err
	})
	r.configs = read
	return err
}

// learnProfiles remembers what each nodeup config holds. kOps overwrites them in
// place, and afterwards only their hashes remain, in the machines' user data.
func (r *Run) learnProfiles(ctx context.Context) error {
	if err := r.readConfigs(ctx); err != nil {
		return err
	}
	learned := map[string]profile{}
	for _, config := range r.configs {
		if _, known := r.state.Profiles[config.Hash]; !known {
			learned[config.Hash] = r.profileOf(config)
		}
	}
	if len(learned) == 0 {
		return nil
	}
	maps.Copy(learned, r.state.Profiles)
	if r.journal == nil {
		r.state.Profiles = learned
		return nil
	}
	return r.journal.save(ctx, func(state *checkpoint) { state.Profiles = learned })
}

func (r *Run) profileOf(config kops.NodeupConfig) profile {
	if known, found := r.state.Profiles[config.Hash]; found {
		return known
	}
	held := profile{}
	for name, signer := range config.Signers {
		if keyset, readable := r.keysets[name]; readable {
			held[name] = holding{signer, keyset.IDsIn([]byte(config.Bundles[name]))}
		}
	}
	return held
}

// withRootCAs adds the bundle that a node has in its user data.
func (r *Run) withRootCAs(held profile, boot kops.Boot) profile {
	if len(boot.RootCAs) == 0 || held == nil {
		return held
	}
	held = maps.Clone(held)
	held[phases.KubernetesCA] = holding{held[phases.KubernetesCA].Signer, r.keysets[phases.KubernetesCA].IDsIn(boot.RootCAs)}
	return held
}

// templateBoot is empty for a version that is gone or that kOps did not write.
func (r *Run) templateBoot(ctx context.Context, template cloud.Template) (kops.Boot, error) {
	if boot, known := r.templates[template]; known || template.ID == "" {
		return boot, nil
	}
	userData, err := r.edges.Cloud.TemplateUserData(ctx, template)
	if err != nil || userData == nil {
		return kops.Boot{}, err
	}
	r.templates[template], _ = kops.ParseUserData(userData)
	return r.templates[template], nil
}

func (r *Run) instanceBoot(ctx context.Context, instance cloud.Instance) (kops.Boot, error) {
	if instance.Group != "" {
		if boot, err := r.templateBoot(ctx, instance.Template); err != nil || boot.ConfigHash != "" {
			return boot, err
		}
	}
	if boot, known := r.userData[instance.ID]; known {
		return boot, nil
	}
	userData, err := r.edges.Cloud.InstanceUserData(ctx, instance.ID)
	if err != nil {
		return kops.Boot{}, err
	}
	r.userData[instance.ID], _ = kops.ParseUserData(userData)
	return r.userData[instance.ID], nil
}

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
			if instance.Group == "" && r.userData[instance.ID].ConfigHash == "" {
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
	if after := j.launchedAfter(machine.Role); verdict == "" && !after.IsZero() && machine.LaunchedAt.Before(after.Add(time.Second)) {
		if verdict = "has the old tokens or encryption keys"; after.Equal(j.state.Since) {
			verdict = "has certificates from before the rotation"
		}
	}
	config, applied := j.configs[machine.InstanceGroup]
	machine.Stale, machine.Unbootable = verdict, applied && boot.ConfigHash != "" && boot.ConfigHash != config.Hash
	return nil
}

// staleness says why a machine that booted like this will not do at a point of trust, or "".
func (r *Run) staleness(boot kops.Boot, role kops.Role, trust phases.Trust) string {
	held := r.withRootCAs(r.state.Profiles[boot.ConfigHash], boot)
	for _, name := range r.state.keysetNames() {
		if held == nil && (role.IsMaster() || phases.HeldByNodes(name)) {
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
