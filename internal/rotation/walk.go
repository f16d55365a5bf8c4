package rotation

import (
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/intent"
	"rotator/internal/preview"
	"rotator/internal/step"
	"rotator/internal/text"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// walk runs the selected phases, in order.
func (r *Run) walk(ctx context.Context) error {
	r.credentials.UseIdentity()
	if r.Kind != intent.Idle {
		// Whatever an earlier run left half written comes first: masters may be unable to boot.
		if err := step.Retry(ctx, r.edges.Progress, r.tools.Converge.Keep); err != nil {
			return err
		}
	}
	if err := r.tools.Hook.Phase(ctx); err != nil {
		return err
	}
	for i, phase := range r.Selected() {
		if err := r.runPhase(ctx, phase, i == 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) runPhase(ctx context.Context, phase phases.Phase, isRunsFirst bool) error {
	r.showPhases()
	r.edges.Progress.Phase(string(phase.Name))
	if !r.State().Phases.Started(phase.Name) {
		if err := r.startPhase(ctx, phase, isRunsFirst); err != nil {
			return err
		}
	}
	if err := step.RunAfterGate(ctx, r.tools, phase); err != nil {
		return err
	}
	if err := r.endWell(ctx, phase); err != nil {
		return err
	}
	err := r.record(ctx, func(state *checkpoint.State) {
		state.FinishPhase(phase.Name, time.Now())
		if r.tools.Hook.Listens() {
			state.UnannouncedPhase = phase.Name
		}
	})
	if err != nil {
		return err
	}
	if err := r.tools.Hook.Phase(ctx); err != nil {
		return err
	}
	r.tools.HoldTimeoutIfUnsafe()
	return nil
}

// startPhase passes a phase's gate, and records that it has begun.
func (r *Run) startPhase(ctx context.Context, phase phases.Phase, isRunsFirst bool) error {
	if err := r.inTurn(ctx, phase, func() error { return r.passChecks(ctx, phase, isRunsFirst) }); err != nil {
		return err
	}
	if err := r.enterStretch(phase.Name, isRunsFirst); err != nil {
		return err
	}
	if err := r.record(ctx, func(state *checkpoint.State) { state.StartPhase(phase.Name, time.Now()) }); err != nil {
		return err
	}
	r.credentials.UseIdentity()
	return nil
}

func (r *Run) passChecks(ctx context.Context, phase phases.Phase, isRunsFirst bool) error {
	justRecorded := r.Kind == intent.Starting && isRunsFirst
	if len(phase.Steps) > 0 && !justRecorded && phase.Name != phases.Verify {
		if err := step.AwaitWell(ctx, r.tools, string(phase.Name), check.BetweenPhases); err != nil {
			return err
		}
	}
	if len(phase.Steps) > 0 && phase.Steps[0].Action == phases.Gate {
		if err := step.Run(ctx, r.tools, phase, phase.Steps[0]); err != nil {
			return err
		}
	}
	return nil
}

// enterStretch pauses before a promotion that would not end in time. A run that has done no phase
// yet goes ahead and outlasts its timeout, or one that is too short would never get past it.
func (r *Run) enterStretch(phase phases.Name, isRunsFirst bool) error {
	reason := r.OpensStretch(phase)
	if reason == "" {
		return nil
	}
	needed := preview.Promotion(r.Course, r.machinesAtStart, r.tools.Seen)
	if reason == intent.NodesCannotJoin && !isRunsFirst && r.Timeout.Left() < needed {
		return fault.Paused.Errorf("paused before %s, which would take about %s and so outlast --timeout", phase, text.Span(needed.Round(time.Second))).
			WithHint("run the same command again to go on")
	}
	r.Timeout.Hold(reason)
	return nil
}

// endWell keeps a run from ending with 0 on a cluster that is worse than before. After an earlier phase the next gate does that.
func (r *Run) endWell(ctx context.Context, phase phases.Phase) error {
	if phase.Name != r.Last {
		return nil
	}
	r.tools.HoldTimeoutIfUnsafe()
	if phase.Name == phases.Verify {
		return step.AwaitWell(ctx, r.tools, "finish", check.AtTheEnd)
	}
	return step.AwaitWell(ctx, r.tools, "finish "+string(phase.Name), check.BetweenPhases)
}

// record saves a change that is safe to repeat.
func (r *Run) record(ctx context.Context, change func(*checkpoint.State)) error {
	return step.Retry(ctx, r.edges.Progress, func(ctx context.Context) error { return r.journal.Save(ctx, change) })
}

// showPhases tells the reporter what is done, and how long the rest should take.
func (r *Run) showPhases() {
	done := slices.IndexFunc(r.Plan, func(phase phases.Phase) bool { return !r.State().Phases.Done(phase.Name) })
	names := words.Map(r.Plan, func(phase phases.Phase) string { return string(phase.Name) })
	r.edges.Progress.Begin(names, done, time.Duration(preview.Estimate(r.Course, r.machinesAtStart).Seconds)*time.Second)
}
