package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/exit"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
	stepAttempts = 5
	// statusLimit bounds the reads for the closing report.
	statusLimit = 10 * time.Second
)

// Execute runs the selected phases of Plan under the lease.
func (r *Run) Execute(ctx context.Context) (report.Status, error) {
	r.holdTimeoutIfUnsafe()
	err := r.execute(ctx)
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	neverBegan := r.journal == nil && (r.stored.state == nil || r.kind == starting || r.kind == turning)
	if neverBegan {
		return report.Status{}, err
	}
	limit := statusLimit
	if ctx.Err() != nil {
		limit = releaseLimit / 4
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	status := r.status(ctx, r.journal == nil && r.stored.leaseHeld())
	if reason := r.unsafeStretch(); err != nil && r.journal != nil && reason != "" {
		r.edges.Progress.Warn("this is no place to stay: " + reason)
	}
	if err != nil && len(status.Detached) > 0 {
		r.edges.Progress.Warn(fmt.Sprintf("%s still run outside their groups; the next run or rollback ends them", words.Some(status.Detached)))
	}
	return status, err
}

func (r *Run) execute(ctx context.Context) error {
	if proceed, err := r.admit(ctx); !proceed {
		return err
	}
	if err := r.retry(ctx, r.tryConditionalWrites); err != nil {
		return err
	}
	if r.stored.leaseHeld() && r.options.TakeOver {
		if err := r.takeOver(ctx); err != nil {
			return err
		}
		// The other run went on until now, so all that was read is outdated.
		again, err := Prepare(ctx, r.edges, r.options)
		if err != nil {
			return err
		}
		*r = *again
		if proceed, err := r.admit(ctx); !proceed {
			return err
		}
	} else if err := r.awaitLease(ctx); err != nil {
		return err
	}
	if err := r.keepHistory(ctx); err != nil {
		return err
	}

	r.state.SpecHash = r.edges.Cluster.SpecHash
	r.state.Audit.Runs = append(r.state.Audit.Runs, report.Run{
		Who: r.options.Who, Version: r.options.Version, StartedAt: time.Now().UTC(), Overrides: r.options.Overrides.Flags(),
	})
	held, stopRenewing, err := r.acquire(ctx)
	if err != nil {
		return err
	}
	r.edges = fence(r.journal.check).around(r.edges)
	r.driftHeld = r.kind != starting
	err = r.runPhases(held)
	if err != nil && held.Err() != nil {
		err = context.Cause(held) // a lost lease, rather than the call that it cut short
	}
	stopRenewing()
	r.release(ctx, err)
	return err
}

// admit runs preflight, and reports whether there is anything to go on with.
func (r *Run) admit(ctx context.Context) (bool, error) {
	if r.refusal != nil {
		return false, r.refusal
	}
	owesHook := r.edges.Hook != nil && r.state.UnannouncedPhase != "" && (r.options.ID == "" || r.options.ID == r.state.ID)
	if r.kind == idle {
		if !owesHook {
			r.edges.Progress.Info("there is nothing to do: that is done already")
		}
		return owesHook, nil
	}
	r.edges.Progress.Waiting("the preflight checks")
	findings, fleet := r.preflight(ctx)
	findings = r.placed(append(findings, r.lookAhead(ctx, fleet)...))
	r.edges.Progress.Waiting("")
	if err := context.Cause(ctx); err != nil {
		return false, err
	}
	if err := refusal(r.verb(), findings); err != nil {
		return false, err
	}
	r.warn(findings)
	for _, note := range r.notes {
		r.edges.Progress.Info(note)
	}
	r.fleetAtStart = fleet
	r.showPhases()
	return true, nil
}

func (r *Run) verb() string {
	if r.state.Rollback != nil {
		return "roll back"
	}
	return "rotate"
}

// showPhases tells the reporter what is done, and how long the rest should take.
func (r *Run) showPhases() {
	done := slices.IndexFunc(r.Plan, func(phase phases.Phase) bool { return !r.state.done(phase.Name) })
	names := words.Map(r.Plan, func(phase phases.Phase) string { return string(phase.Name) })
	r.edges.Progress.Begin(names, done, time.Duration(r.estimate(r.fleetAtStart).Seconds)*time.Second)
}

// keepHistory saves the previous rotation's audit record before its checkpoint is replaced.
func (r *Run) keepHistory(ctx context.Context) error {
	if r.kind != starting || r.stored.state == nil {
		return nil
	}
	url := r.edges.Cluster.URL("backups/rotator/history", r.stored.state.ID+".json")
	if _, err := store.Write(ctx, r.edges.Store, url, r.stored.Data, store.Absent); !errors.Is(err, store.ErrConflict) {
		return err
	}
	return nil
}

// release lets go of what the run holds, quickly if it was told to stop.
func (r *Run) release(ctx context.Context, outcome error) {
	limit := renewEvery
	if ctx.Err() != nil {
		limit = releaseLimit
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	brief, cancelBrief := context.WithTimeout(ctx, limit/2)
	defer cancelBrief()
	r.leaveDrift(brief, outcome)
	if r.journal.check() != nil {
		return
	}
	err := r.journal.save(ctx, func(state *checkpoint) {
		run := &state.Audit.Runs[len(state.Audit.Runs)-1]
		run.EndedAt, run.ExitCode, state.Lease = time.Now().UTC(), int(exit.CodeOf(outcome)), nil
	})
	if err != nil {
		r.edges.Progress.Warn(fmt.Sprintf("the lease was not released, and runs out in %v: %v", leaseLife, err))
	}
}

// leaveDrift lets Karpenter replace drifted nodes again, unless their replacements might be unable to join.
func (r *Run) leaveDrift(ctx context.Context, outcome error) {
	note := ""
	awaitsTerraform := exit.CodeOf(outcome) == exit.Paused && terraformed(r.fleetAtStart) && r.edges.Apply == nil
	if r.driftHeld && (awaitsTerraform || r.unsafeStretch() == nodesCannotJoin) {
		note = "Karpenter's drift stays held until a later run has replaced the masters"
	} else if err := r.releaseDrift(ctx); err != nil {
		note = fmt.Sprintf("Karpenter's drift may stay held until the next run: %v", err)
	}
	if note != "" && (usesKarpenter(r.fleetAtStart) || slices.ContainsFunc(r.edges.Kube.Nodes(), hasNodePool)) {
		r.edges.Progress.Warn(note)
	}
}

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
		if _, decided := errors.AsType[*exit.Error](err); err == nil || decided || ctx.Err() != nil {
			return err
		}
		if attempt == stepAttempts {
			hint := "mend that"
			if strings.Contains(err.Error(), "webhook") {
				hint = "mend that admission webhook, or set its failurePolicy to Ignore for now"
			}
			return exit.Failed.Errorf("%w", err).WithHint("%s, then run the same command again to resume", hint)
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
		return exit.Failed.Errorf("after %s: %w", event.Phase, err).WithHint("mend the hook, then run the same command again, which calls it again")
	}
	return r.record(ctx, heard)
}
