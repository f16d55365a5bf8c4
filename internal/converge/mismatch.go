package converge

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/credential"
	"rotator/internal/kops"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// mismatch is one way in which what would boot next is not what it should be.
type mismatch struct {
	text   string
	role   kops.Role
	mayLag bool // it was read from EC2
}

// terraformed reports whether Terraform owns the launch templates.
func (c *Converger) terraformed() bool {
	return slices.ContainsFunc(c.groups, func(group cloud.Group) bool { return group.Pinned })
}

// mismatches reads back the nodeup configs, the launch templates and all else that an update publishes.
func (c *Converger) mismatches(ctx context.Context, at phases.Trust) (off []mismatch, err error) {
	if err := c.Survey.LearnProfiles(ctx); err != nil {
		return nil, err
	}
	if c.groups, err = c.Cloud.Groups(ctx); err != nil {
		return nil, err
	}
	for _, spec := range c.Store.Cluster.Groups {
		found, err := c.mismatchesOf(ctx, spec, at)
		if err != nil {
			return nil, err
		}
		off = append(off, found...)
	}
	if c.Course.State().Updating && (!c.terraformed() || c.Apply != nil) {
		off = append(off, mismatch{text: "the last update did not finish", role: kops.Node})
	}
	problems, err := c.Credentials.Unpublished(ctx, at)
	for _, problem := range problems {
		off = append(off, mismatch{text: problem})
	}
	return off, err
}

func (c *Converger) mismatchesOf(ctx context.Context, spec kops.InstanceGroup, at phases.Trust) (off []mismatch, _ error) {
	config, applied := c.Store.Configs[spec.Name]
	if !applied && spec.Role != kops.Bastion || !c.Course.Reaches(spec.Role) {
		return nil, nil
	}
	next := credential.Boot{Role: spec.Role, Profile: c.Course.State().Profiles[config.Hash], Config: &config}
	if problem := c.Credentials.Mismatch(next, at); problem != "" {
		return []mismatch{{text: fmt.Sprintf("the nodeup config of %s %s", spec.Name, problem), role: spec.Role}}, nil
	}
	for _, group := range c.groups {
		if group.InstanceGroup != spec.Name {
			continue
		}
		problem, err := c.templateMismatch(ctx, next, group.Template, at)
		if err != nil {
			return nil, err
		}
		if problem != "" {
			off = append(off, mismatch{text: fmt.Sprintf("the launch template of %s %s", spec.Name, problem), role: spec.Role, mayLag: true})
		}
	}
	return off, nil
}

func (c *Converger) templateMismatch(ctx context.Context, next credential.Boot, template cloud.Template, at phases.Trust) (_ string, err error) {
	if next.Boot, err = c.Machines.TemplateBoot(ctx, template); err != nil {
		return "", err
	}
	switch {
	case next.Role == kops.Bastion: // it runs no nodeup
	case next.Flaw != nil:
		return "cannot be read: " + next.Flaw.Error(), nil
	case next.ConfigHash != next.Config.Hash:
		return "names another nodeup config", nil
	}
	if len(c.Credentials.TemplateSettings()) > 0 {
		if next.Template, err = c.Machines.Settings(ctx, template); err != nil {
			return "", err
		}
	}
	return c.Credentials.Mismatch(next, at), nil
}
