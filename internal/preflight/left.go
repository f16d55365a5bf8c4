package preflight

import (
	"context"
	"time"

	"rotator/internal/intent"
	"rotator/internal/roll"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// countLeft finds how far the phase has come that an earlier run began. When in doubt it counts as a whole.
func (p *Preflight) countLeft(ctx context.Context) {
	state, selected := p.Course.State(), p.Course.Selected()
	if len(selected) == 0 || !state.Phases.Started(selected[0].Name) {
		return
	}
	left := intent.Left{Phase: selected[0].Name, LastStep: -1}
	for i, step := range selected[0].Steps {
		if step.Trust == state.Trust && step.Action != phases.Gate {
			left.LastStep = i
		}
	}
	if left.LastStep < 0 || p.Credentials.Reread(ctx) != nil {
		return
	}
	judged, err := p.Survey.All(ctx, state.Trust)
	if err != nil {
		return // Check reports a cloud that cannot be read
	}
	now, err := p.Store.Cluster.Now(ctx)
	if err != nil {
		return
	}
	left.Booted = sinceLastLaunch(judged, now)
	for _, machine := range judged.Machines {
		switch {
		case machine.Stale == "" || machine.State == cloud.Warm:
		case machine.Detached:
			left.Surging = true
		case machine.Role.IsMaster():
			left.Masters++
		default:
			left.Nodes++
		}
	}
	p.Course.Left = left
}

// sinceLastLaunch is zero while a group has yet to launch a machine.
func sinceLastLaunch(roster roll.Roster, now time.Time) time.Duration {
	var last time.Time
	attached := map[string]int{}
	for _, machine := range roster.Machines {
		if machine.State == cloud.Running && !machine.Detached {
			attached[machine.Group]++
			if machine.LaunchedAt.After(last) {
				last = machine.LaunchedAt
			}
		}
	}
	for _, group := range roster.Groups {
		if attached[group.Name] < group.Desired {
			return 0
		}
	}
	return max(0, now.Sub(last))
}
