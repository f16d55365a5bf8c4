// Package survey lists a cluster's machines, and judges each by what it booted with.
package survey

import (
	"context"
	"slices"

	"rotator/internal/checkpoint"
	"rotator/internal/credential"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// Cloud lists some groups and their instances.
type Cloud interface {
	InventoryOf(ctx context.Context, instanceGroups []string) (cloud.Inventory, error)
}

// Journal keeps what each nodeup config held.
type Journal interface {
	Save(context.Context, func(*checkpoint.State)) error
}

// Surveyor makes surveys. At the point of trust "" it only lists.
type Surveyor struct {
	observe.Picture
	Course      *intent.Course
	Credentials *credential.Set
	Cloud       Cloud
	Journal     Journal
	Listing     *observe.Listing
}

// All surveys the masters and the nodes.
func (s *Surveyor) All(ctx context.Context, at phases.Trust) (roll.Roster, error) {
	inventory, err := s.Listing.Inventory(ctx)
	if err != nil {
		return roll.Roster{}, err
	}
	return s.judge(ctx, inventory, at, func(role kops.Role) bool { return role != kops.Bastion })
}

// Masters surveys them alone, which is quick in a large cluster.
func (s *Surveyor) Masters(ctx context.Context, at phases.Trust) (roll.Roster, error) {
	return s.only(ctx, at, kops.Role.IsMaster)
}

// Bastions finds none unless a rotated credential reaches them.
func (s *Surveyor) Bastions(ctx context.Context, at phases.Trust) (roll.Roster, error) {
	isBastion := func(role kops.Role) bool { return role == kops.Bastion }
	if !s.Course.Reaches(kops.Bastion) || !slices.ContainsFunc(s.Store.Cluster.Groups, func(group kops.InstanceGroup) bool { return isBastion(group.Role) }) {
		return roll.Roster{}, nil
	}
	return s.only(ctx, at, isBastion)
}

func (s *Surveyor) only(ctx context.Context, at phases.Trust, wanted func(kops.Role) bool) (roll.Roster, error) {
	inventory, err := s.Cloud.InventoryOf(ctx, s.Store.GroupNames(func(group kops.InstanceGroup) bool { return wanted(group.Role) }))
	if err != nil {
		return roll.Roster{}, err
	}
	return s.judge(ctx, inventory, at, wanted)
}

func (s *Surveyor) judge(ctx context.Context, inventory cloud.Inventory, at phases.Trust, wanted func(kops.Role) bool) (roll.Roster, error) {
	var roster roll.Roster
	roles := map[string]kops.Role{}
	for _, group := range inventory.Groups {
		if spec, known := s.Store.Cluster.Group(group.InstanceGroup); known && wanted(spec.Role) {
			roles[group.Name] = spec.Role
			roster.Groups = append(roster.Groups, roll.Group{Group: group, Role: spec.Role, Limits: spec.RollingUpdate})
		}
	}
	verdicts, reach := s.newVerdicts(at), s.Course.Reach()
	roster.Machines = make([]roll.Machine, 0, len(inventory.Instances))
	for _, instance := range inventory.Instances {
		machine := roll.Machine{Instance: instance, Role: roles[instance.Group]}
		if instance.Group == "" && wanted(kops.Node) && s.isKarpenters(instance) {
			machine.Role = kops.Node
		}
		if machine.Role == "" {
			continue
		}
		if !machine.Alive() {
			s.Machines.NoteEnded(machine.ID)
		} else if at != "" && trust.Holds(machine.Role, reach) {
			if err := verdicts.judge(ctx, &machine); err != nil {
				return roll.Roster{}, err
			}
			// Its replacement would be just as unreadable, so the gates take it for an outsider.
			if own, _ := s.Machines.OwnBoot(instance.ID); instance.Group == "" && own.Flaw != nil {
				continue
			}
		}
		roster.Machines = append(roster.Machines, machine)
	}
	return roster, nil
}

func (s *Surveyor) isKarpenters(instance cloud.Instance) bool {
	spec, _ := s.Store.Cluster.Group(instance.InstanceGroup)
	node, _ := s.API.NodeOf(instance.ID)
	return spec.Karpenter || node.NodePool != ""
}

// LearnProfiles remembers what each nodeup config holds. kOps overwrites them in
// place, and afterwards only their hashes remain, in the machines' user data.
func (s *Surveyor) LearnProfiles(ctx context.Context) error {
	if err := s.Store.ReadConfigs(ctx); err != nil {
		return err
	}
	learned := map[string]checkpoint.Profile{}
	for _, config := range s.Store.Configs {
		if _, known := s.Course.State().Profiles[config.Hash]; !known {
			learned[config.Hash] = trust.ProfileOf(config, s.Store.Keysets)
		}
	}
	if len(learned) == 0 {
		return nil
	}
	return s.Journal.Save(ctx, func(state *checkpoint.State) { state.LearnProfiles(learned) })
}
