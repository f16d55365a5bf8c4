package preflight

import (
	"context"

	"rotator/internal/intent"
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
	for _, machine := range judged.Machines {
		switch {
		case machine.Stale == "" || machine.State == cloud.Warm || machine.Detached: // its replacement has been launched
		case machine.Role.IsMaster():
			left.Masters++
		default:
			left.Nodes++
		}
	}
	p.Course.Left = left
}
