package preflight

import (
	"context"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
)

// checkHandRotation refuses where new masters would present a key that running machines may lack.
func (p *Preflight) checkHandRotation(ctx context.Context, roster roll.Roster) []finding.Finding {
	begun := check.BegunByHand(p.Store.Keysets)
	if len(begun) == 0 {
		return nil
	}
	p.Course.Note("More than one key is trusted in %s. A rotation takes all of them as old.", words.Some(begun))
	var behind []report.Subject
	for _, group := range roster.Groups {
		if !check.HoldsAny(group.Role, begun) {
			continue
		}
		subjects, err := p.behindTemplate(ctx, roster, group)
		if err != nil {
			return finding.Failure("cannot read a launch template", err).Alone()
		}
		behind = append(behind, subjects...)
	}
	return finding.Blocker("rotation-by-hand", "finish that step with `kops rolling-update cluster --yes`",
		"a rotation of %s was begun by hand, and its last step has not reached every machine", words.Some(begun)).About(behind)
}

// behindTemplate lists the machines of a group that did not boot as its next one would.
func (p *Preflight) behindTemplate(ctx context.Context, roster roll.Roster, group roll.Group) (behind []report.Subject, _ error) {
	next, err := p.Machines.TemplateBoot(ctx, group.Template)
	if err != nil {
		return nil, err
	}
	for _, machine := range roster.Machines {
		if machine.Group != group.Name || !machine.Alive() {
			continue
		}
		boot, err := p.Machines.InstanceBoot(ctx, machine.Instance)
		if err != nil {
			return nil, err
		}
		if boot.ConfigHash != next.ConfigHash || !slices.Equal(boot.RootCAs, next.RootCAs) {
			behind = append(behind, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: "booted before the last update"})
		}
	}
	return behind, nil
}
