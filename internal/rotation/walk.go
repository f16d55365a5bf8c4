package rotation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rotator/internal/fault"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

const stepAttempts = 5

func (r *Run) runPhases(ctx context.Context) error {
	r.useIdentity()
	if r.kind != idle {
		// Whatever an earlier run left half written comes first: masters may be unable to boot.
		if err := r.retry(ctx, r.converge); err != nil {
			return err
		}
	}
	if err := r.announce(ctx); err != nil {
		return err
	}
	for i, phase := range r.selected() {
		if err := r.runPhase(ctx, phase, i == 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) runPhase(ctx context.Context, phase phases.Phase, isRunsFirst bool) error {
	r.showPhases()
	r.edges.Progress.Phase(string(phase.Name))
	if !r.state.started(phase.Name) {
		if err := r.startPhase(ctx, phase, isRunsFirst); err != nil {
			return err
		}
	}
	for _, step := range phase.Steps {
		if step.Action == phases.Gate {
			continue
		}
		if err := r.runStep(ctx, phase, step); err != nil {
			return err
		}
	}
	if err := r.endWell(ctx, phase); err != nil {
		return err
	}
	err := r.record(ctx, func(state *checkpoint) {
		state.phase(phase.Name).FinishedAt = time.Now().UTC()
		if r.edges.Hook != nil {
			state.UnannouncedPhase = phase.Name
		}
	})
	if err != nil {
		return err
	}
	if err := r.announce(ctx); err != nil {
		return err
	}
	r.holdTimeoutIfUnsafe()
	return nil
}

// startPhase passes a phase's gate, and records that it has begun.
func (r *Run) startPhase(ctx context.Context, phase phases.Phase, isRunsFirst bool) error {
	justRecorded := r.kind == starting && isRunsFirst
	if len(phase.Steps) > 0 && !justRecorded && phase.Name != phases.Verify {
		if err := r.awaitWell(ctx, string(phase.Name), betweenPhases); err != nil {
			return err
		}
	}
	if len(phase.Steps) > 0 && phase.Steps[0].Action == phases.Gate {
		if err := r.runStep(ctx, phase, phase.Steps[0]); err != nil {
			return err
		}
	}
	if err := r.enterPhase(phase.Name, isRunsFirst); err != nil {
		return err
	}
	if err := r.record(ctx, func(state *checkpoint) { state.phase(phase.Name).StartedAt = time.Now().UTC() }); err != nil {
		return err
	}
	r.useIdentity()
	return nil
}

// endWell keeps a run from ending with 0 on a cluster that is worse than before. After an earlier phase the next gate does that.
func (r *Run) endWell(ctx context.Context, phase phases.Phase) error {
	if phase.Name != r.last {
		return nil
	}
	r.holdTimeoutIfUnsafe()
	if phase.Name == phases.Verify {
		return r.awaitWell(ctx, "finish", atTheEnd)
	}
	return r.awaitWell(ctx, "finish "+string(phase.Name), betweenPhases)
}

func (r *Run) runStep(ctx context.Context, phase phases.Phase, step phases.Step) error {
	r.edges.Progress.Step(r.describeStep(step))
	return r.retry(ctx, func(ctx context.Context) error { return r.perform(ctx, phase, step) })
}

// record saves a change that is safe to repeat.
func (r *Run) record(ctx context.Context, change func(*checkpoint)) error {
	return r.retry(ctx, func(ctx context.Context) error { return r.journal.save(ctx, change) })
}

// retry rides out a passing failure, such as an API server that was just replaced.
func (r *Run) retry(ctx context.Context, do func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := do(ctx)
		if _, decided := errors.AsType[*fault.Error](err); err == nil || decided || ctx.Err() != nil {
			return err
		}
		if attempt == stepAttempts {
			hint := "mend that"
			if strings.Contains(err.Error(), "webhook") {
				hint = "mend that admission webhook, or set its failurePolicy to Ignore for now"
			}
			return fault.Failed.Errorf("%w", err).WithHint("%s, then run the same command again to resume", hint)
		}
		r.edges.Progress.Warn(fmt.Sprintf("trying again: %v", err))
		if err := wait.Sleep(ctx, time.Second<<attempt); err != nil {
			return err
		}
	}
}

// announce tells the hook what it has yet to hear of.
func (r *Run) announce(ctx context.Context) error {
	event := Event{Kind: PhaseFinished, RotationID: r.state.ID, Phase: r.state.UnannouncedPhase, Rollback: r.state.Rollback != nil}
	if event.Phase == "" {
		return nil
	}
	return r.callHook(ctx, event, func(state *checkpoint) { state.UnannouncedPhase = "" })
}

func (r *Run) callHook(ctx context.Context, event Event, heard func(*checkpoint)) error {
	if r.edges.Hook == nil {
		return nil
	}
	r.edges.Progress.Waiting("the hook")
	defer r.edges.Progress.Waiting("")
	if err := r.edges.Hook(ctx, event); err != nil {
		return fault.Failed.Errorf("after %s: %w", event.Phase, err).WithHint("mend the hook, then run the same command again, which calls it again")
	}
	return r.record(ctx, heard)
}
