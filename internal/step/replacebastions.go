package step

import (
	"context"
	"slices"

	"rotator/internal/fault"
	"rotator/internal/permit"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// replaceBastions ends a stale bastion only while every group of them is whole, so that one way in remains where there are several.
func replaceBastions(ctx context.Context, t *Tools, at phases.Trust) error {
	record, ended := rollTo{t, at}, 0
	return t.until(ctx, func(ctx context.Context) (wait.State, error) {
		roster, err := t.Survey.Bastions(ctx, at)
		if err != nil {
			return wait.State{}, err
		}
		alive := where(roster.Machines, func(machine roll.Machine) bool { return machine.Alive() && !t.Machines.Ended(machine.ID) })
		wanted := 0
		for _, group := range roster.Groups {
			wanted += group.Desired
			running := where(alive, func(machine roll.Machine) bool { return machine.Group == group.Name && machine.State == cloud.Running })
			if len(running) < group.Desired {
				return wait.State{For: "a bastion of " + group.InstanceGroup + " to run", Hint: "see the activity of its Auto Scaling group"}, nil
			}
		}
		stale := where(alive, func(machine roll.Machine) bool { return machine.Stale != "" })
		left := heldOf(where(stale, t.isHeld))
		if stale = slices.DeleteFunc(stale, t.isHeld); len(stale) == 0 {
			return wait.State{}, left.stop()
		}
		if answer := t.When.Permit(permit.Disruption{Kind: permit.ReplaceBastion, Takes: t.Timings.Boot}); !answer.Go() {
			return answer.State()
		}
		if ended > 2*max(wanted, len(alive)) {
			return wait.State{}, fault.Failed.Errorf("each new bastion is stale too: %s %s", stale[0].ID, stale[0].Stale).
				WithHint("find what launches them, then run the same command again")
		}
		next := stale[:1]
		if err := record.Guard(ctx); err != nil {
			return wait.State{}, err
		}
		if err := record.Ending(ctx, next); err != nil {
			return wait.State{}, err
		}
		if err := t.Cloud.Terminate(ctx, []string{next[0].ID}); err != nil {
			return wait.State{}, err
		}
		record.Ended(next)
		ended++
		t.Progress.Info("terminated the bastion " + next[0].ID)
		return wait.State{For: "the replacement of the bastion " + next[0].ID, Advanced: true}, nil
	})
}
