package model

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rotator/pkg/cloud"
)

const (
	shutdownTime = 2 * time.Second
	listedFor    = time.Minute // after its termination
)

// account is a process's cloud.Cloud. Its reads show the world as it was a moment ago.
type account struct{ *process }

func (g *group) cloudName() string { return g.name + "." + clusterName }

func (g *group) balancer() string {
	switch {
	case !g.balanced:
		return ""
	case g.role.IsMaster():
		return "api"
	}
	return "targets-" + g.name
}

func (m *machine) address() string { return "10.0.0." + strconv.Itoa(m.id) }

// machineNamed finds a machine by its instance ID, its address or its Node's name.
func (w *world) machineNamed(name string) *machine {
	id, err := strconv.Atoi(name[strings.LastIndexAny(name, "-.")+1:])
	if err != nil || id >= len(w.machines) {
		return nil
	}
	return w.machines[id]
}

func (w *world) groupNamed(name string) *group {
	for _, g := range w.groups {
		if g.name == name || g.cloudName() == name {
			return g
		}
	}
	return nil
}

// happened reports whether something took place, and no later than by.
func happened(at, by time.Time) bool { return !at.IsZero() && !at.After(by) }

func (w *world) listGroups() (groups []cloud.Group) {
	for _, g := range w.groups {
		if g.karpenter {
			continue
		}
		version := len(g.versions)
		for version > 1 && time.Since(g.versions[version-1].createdAt) < w.shape.readLag {
			version--
		}
		listed := cloud.Group{
			Name: g.cloudName(), InstanceGroup: g.name, Desired: g.desired, Pinned: w.shape.terraform,
			Template: cloud.Template{ID: g.name, Version: int64(version)},
		}
		if g.balanced {
			listed.Balancers = []string{g.balancer()}
		}
		groups = append(groups, listed)
	}
	return groups
}

func (a account) Groups(ctx context.Context) (groups []cloud.Group, err error) {
	err = a.do(ctx, call{ec2, "Groups", "", reads}, func(w *world) error {
		groups = w.listGroups()
		return nil
	})
	return unless(err, groups)
}

func (a account) Inventory(ctx context.Context) (inventory cloud.Inventory, err error) {
	err = a.do(ctx, call{ec2, "Inventory", "", reads}, func(w *world) error {
		seen := time.Now().Add(-w.shape.readLag)
		inventory.Groups = w.listGroups()
		for _, m := range w.machines {
			if m.group != nobody && happened(m.createdAt, seen) && !happened(m.terminatedAt, seen.Add(-listedFor)) {
				inventory.Instances = append(inventory.Instances, w.describe(m, seen))
			}
		}
		return nil
	})
	return unless(err, inventory)
}

func (a account) InventoryOf(ctx context.Context, names []string) (cloud.Inventory, error) {
	inventory, err := a.Inventory(ctx)
	inventory.Groups = slices.DeleteFunc(inventory.Groups, func(g cloud.Group) bool { return !slices.Contains(names, g.InstanceGroup) })
	inventory.Instances = slices.DeleteFunc(inventory.Instances, func(i cloud.Instance) bool { return !slices.Contains(names, i.InstanceGroup) })
	return inventory, err
}

func (w *world) describe(m *machine, seen time.Time) cloud.Instance {
	g := w.groups[m.group]
	instance := cloud.Instance{
		ID: m.instanceID, Group: g.cloudName(), InstanceGroup: g.name, Zone: m.zone, Address: m.address(), State: cloud.Running,
		Detached: happened(m.detachedAt, seen), LaunchedAt: w.awsTime(m.launchedAt), Template: cloud.Template{ID: g.name, Version: int64(m.version)},
	}
	if g.karpenter {
		instance.Group, instance.Template = "", cloud.Template{ID: "deleted-by-karpenter-" + m.instanceID, Version: 1}
	}
	switch {
	case happened(m.terminatedAt, seen.Add(-shutdownTime)):
		instance.State = cloud.Terminated
	case happened(m.terminatedAt, seen):
		instance.State = cloud.Terminating
	case m.warm || m.wasWarm && !happened(m.launchedAt, seen):
		instance.State, instance.LaunchedAt = cloud.Warm, w.awsTime(m.createdAt)
	}
	return instance
}

func (a account) TemplateUserData(ctx context.Context, template cloud.Template) (data []byte, err error) {
	err = a.do(ctx, call{ec2, "TemplateUserData", template.ID, reads}, func(w *world) error {
		if g := w.groupNamed(template.ID); g != nil {
			data = g.versions[template.Version-1].data
		}
		return nil
	})
	return unless(err, data)
}

func (a account) InstanceUserData(ctx context.Context, id string) (data []byte, err error) {
	err = a.do(ctx, call{ec2, "InstanceUserData", id, reads}, func(w *world) error {
		m := w.machineNamed(id)
		if m == nil {
			return fmt.Errorf("InvalidInstanceID.NotFound: %s", id)
		}
		data = m.userData.data
		return nil
	})
	return unless(err, data)
}

// targetState is "" for an instance that is not registered.
func (w *world) targetState(m *machine, at time.Time) cloud.TargetState {
	switch {
	case m.warm || !happened(m.launchedAt, at) || happened(m.deregisteredAt, at.Add(-w.shape.targetDrain)):
		return ""
	case happened(m.deregisteredAt, at):
		return cloud.Draining
	case happened(m.terminatedAt, at.Add(-w.shape.nodeGrace)):
		return ""
	case happened(m.bootedAt, at.Add(-w.shape.targetHealth)) && !m.hung && !happened(m.terminatedAt, at):
		return cloud.Healthy
	}
	return cloud.Unhealthy
}

func (a account) Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	targets := map[string]cloud.TargetState{}
	err := a.do(ctx, call{ec2, "Targets", balancer, reads}, func(w *world) error {
		seen := time.Now().Add(-w.shape.readLag)
		for _, m := range w.machines {
			if m.group != nobody && w.groups[m.group].balancer() == balancer {
				if state := w.targetState(m, seen); state != "" {
					targets[m.instanceID] = state
				}
			}
		}
		return nil
	})
	return unless(err, targets)
}

func (a account) LaunchFailure(ctx context.Context, name string) (reason string, err error) {
	err = a.do(ctx, call{ec2, "LaunchFailure", name, reads}, func(w *world) error {
		reason = w.groupNamed(name).launchFailure
		return nil
	})
	return unless(err, reason)
}

// Detach fails as a whole if one of the instances is not in the group.
func (a account) Detach(ctx context.Context, name string, ids []string) error {
	return a.do(ctx, call{ec2, "Detach", strings.Join(ids, " "), writes}, func(w *world) error {
		g := w.groupNamed(name)
		notServing := func(id string) bool {
			m := w.machineNamed(id)
			return m.group != g.id || !m.inService()
		}
		if g == nil || slices.ContainsFunc(ids, notServing) {
			return fmt.Errorf("ValidationError: not all of %v are in service in %s", ids, name)
		}
		for _, id := range ids {
			m := w.machineNamed(id)
			w.judgeDetaching(m)
			m.detachedAt = time.Now()
			w.deregister(m)
		}
		w.after(w.shape.launch, (*world).resize, g.id)
		return nil
	})
}

func (w *world) deregister(m *machine) {
	if m.deregisteredAt.IsZero() {
		m.deregisteredAt = time.Now()
	}
}

func (a account) Deregister(ctx context.Context, _, id string) error {
	return a.do(ctx, call{ec2, "Deregister", id, writes}, func(w *world) error {
		w.deregister(w.machineNamed(id))
		return nil
	})
}

func (a account) Terminate(ctx context.Context, ids []string) error {
	return a.do(ctx, call{ec2, "Terminate", strings.Join(ids, " "), writes}, func(w *world) error {
		for _, id := range ids {
			m := w.machineNamed(id)
			w.judgeTermination(m)
			w.terminate(m)
		}
		return nil
	})
}
