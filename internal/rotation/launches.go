package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/report"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// launch is how a machine was started, or how a group's next would be.
type launch struct {
	boot
	template map[string]string // nil where that is not known
}

// launchDigest stands for all but the keys of what a group would boot.
type launchDigest struct {
	Config   string `json:"config"`
	Template string `json:"template,omitempty"`
}

// launchCache is what has been read of groups and their launch templates.
type launchCache struct {
	describer cloud.TemplateDescriber // nil for a cloud that tells only user data
	settings  map[cloud.Template]map[string]string
	groups    []cloud.Group // as drift last read them
}

func newLaunchCache(c cloud.Cloud) launchCache {
	describer, _ := c.(cloud.TemplateDescriber)
	return launchCache{describer: describer, settings: map[cloud.Template]map[string]string{}}
}

func (c launchCache) settingsOf(ctx context.Context, template cloud.Template) (map[string]string, error) {
	if settings, known := c.settings[template]; known || c.describer == nil || template.Version == 0 {
		return settings, nil
	}
	settings, err := c.describer.TemplateSettings(ctx, template)
	if settings != nil {
		c.settings[template] = settings
	}
	return settings, err
}

func (r *Run) nextLaunch(ctx context.Context, group cloud.Group) (launch, error) {
	boot, err := r.templateBoot(ctx, group.Template)
	if err != nil {
		return launch{}, err
	}
	settings, err := r.launches.settingsOf(ctx, group.Template)
	if err == nil && settings == nil && r.launches.describer != nil && boot.ConfigHash != "" {
		err = fmt.Errorf("EC2 does not show version %d of the launch template of %s", group.Template.Version, group.InstanceGroup)
	}
	return launch{boot, settings}, err
}

func (r *Run) launchOf(ctx context.Context, instance cloud.Instance) (launch, error) {
	boot, err := r.instanceBoot(ctx, instance)
	if err != nil {
		return launch{}, err
	}
	settings, err := r.launches.settingsOf(ctx, instance.Template)
	return launch{boot, settings}, err
}

// launchDigests covers the instance groups that the rotation reaches. One of Karpenter's has no template.
func (r *Run) launchDigests(ctx context.Context, groups []cloud.Group) (map[string]launchDigest, error) {
	digests := map[string]launchDigest{}
	for _, spec := range r.edges.Cluster.Groups {
		config, applied := r.configs[spec.Name]
		if !applied || !r.reaches(spec.Role) {
			continue
		}
		sum := launchDigest{Config: config.Settings}
		if i := slices.IndexFunc(groups, func(group cloud.Group) bool { return group.InstanceGroup == spec.Name }); i >= 0 {
			next, err := r.nextLaunch(ctx, groups[i])
			if err != nil {
				return nil, err
			}
			sum.Template = digest(fmt.Sprintf("%q %q", next.Settings, next.template))
		}
		digests[spec.Name] = sum
	}
	return digests, nil
}

// checkLaunches keeps a change that was applied during the run from going out with the keys.
// What the run's own update brought in is accepted only where the operator has vouched for it.
func (r *Run) checkLaunches(ctx context.Context, updated bool) error {
	now, err := r.launchDigests(ctx, r.launches.groups)
	if err != nil {
		return err
	}
	changed := changedLaunches(r.state.Launches, now)
	if len(changed) == 0 {
		return nil
	}
	// kOps alone, from the specs that preflight saw, can differ only in what it looks up, such as an image's alias.
	if vouched := r.edges.Apply == nil || r.options.Overrides.ApplyPendingChanges; !updated || !vouched {
		return refusal("go on", blocker("unrolled-changes", "undo that, or pass --apply-pending-changes to roll it out along with the keys (the dry run names it)",
			"more than the keys has changed in what would boot").about(changed))
	}
	r.edges.Progress.Warn("the update changed more than the keys: " + words.Some(words.Map(changed, func(group report.Subject) string {
		return group.Reason + " of " + group.Name
	})))
	return r.journal.save(ctx, func(state *checkpoint) { state.Launches = now })
}

// changedLaunches passes over a group that was not there before: it has no old machine.
func changedLaunches(before, now map[string]launchDigest) []report.Subject {
	var changed []report.Subject
	for _, name := range slices.Sorted(maps.Keys(now)) {
		switch was, known := before[name]; {
		case !known:
		case was.Config != now[name].Config:
			changed = append(changed, report.Subject{Name: name, Reason: "the nodeup config"})
		case was.Template != now[name].Template:
			changed = append(changed, report.Subject{Name: name, Reason: "the launch template"})
		}
	}
	return changed
}

func (r *Run) roleOf(instanceGroup string) kops.Role {
	spec, _ := r.edges.Cluster.Group(instanceGroup)
	return spec.Role
}
