package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/journal"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/step"
	"rotator/internal/words"
)

const (
	// statusLimit bounds the reads for the closing report.
	statusLimit = 10 * time.Second
	// releaseLimit is for letting go after Ctrl-C, which is promised to take under 2 s.
	releaseLimit = 1500 * time.Millisecond
)

// Execute runs the selected phases of the plan under the lease.
func (r *Run) Execute(ctx context.Context) (report.Status, error) {
	r.tools.HoldTimeoutIfUnsafe()
	r, err := r.execute(ctx)
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	leased, stored := r.journal.Leased(), r.journal.Stored()
	if r.NotDue != nil && stored.State == nil {
		return report.Status{Header: r.header("status"), State: report.NeverRotated, Condition: report.IsAbsent}, err
	}
	if neverBegan := !leased && (stored.State == nil || r.Kind == intent.Starting || r.Kind == intent.Turning); neverBegan {
		return report.Status{}, err
	}
	limit := statusLimit
	if ctx.Err() != nil {
		limit = releaseLimit / 4
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	status := r.status(ctx, !leased && stored.LeaseHeld())
	if reason := r.tools.UnsafeStretch(); err != nil && leased && reason != "" {
		r.edges.Progress.Warn("this is no place to stay: " + reason)
	}
	if err != nil && len(status.Detached) > 0 {
		r.edges.Progress.Warn(fmt.Sprintf("%s still run outside their groups; the next run or rollback ends them", words.Some(status.Detached)))
	}
	return status, err
}

// execute returns the run that acted, which is another after a take-over.
func (r *Run) execute(ctx context.Context) (*Run, error) {
	if err := r.readPause(ctx); err != nil {
		return r, err
	}
	defer r.tools.When.Pause.Watch(ctx)()
	if proceed, err := r.admit(ctx); !proceed {
		return r, err
	}
	if waited, err := r.awaitFirstWindow(ctx); err != nil {
		return r, err
	} else if waited {
		var proceed bool
		if r, proceed, err = r.admitAgain(ctx); !proceed {
			return r, err
		}
	}
	if err := step.Retry(ctx, r.edges.Progress, r.tryConditions); err != nil {
		return r, err
	}
	if !r.journal.Stored().LeaseHeld() || !r.TakeOver {
		if err := r.journal.AwaitLease(ctx, r.edges.Progress.Waiting); err != nil {
			return r, err
		}
		return r, r.underLease(ctx)
	}
	if err := r.journal.TakeOver(ctx, r.Who, r.edges.Progress.Waiting); err != nil {
		return r, err
	}
	r, proceed, err := r.admitAgain(ctx) // the other run went on until now
	if !proceed {
		return r, err
	}
	return r, r.underLease(ctx)
}

// admitAgain begins anew after a wait that has outdated all that was read.
func (r *Run) admitAgain(ctx context.Context) (_ *Run, proceed bool, _ error) {
	again, err := Prepare(ctx, r.unfenced, r.asked)
	if err != nil {
		return r, false, err
	}
	again.tools.When.Pause = r.tools.When.Pause
	proceed, err = again.admit(ctx)
	return again, proceed, err
}

// admit runs preflight, and reports whether there is anything to go on with.
func (r *Run) admit(ctx context.Context) (bool, error) {
	if r.Refusal != nil {
		return false, r.Refusal
	}
	if state := r.State(); r.Kind == intent.Idle {
		owesHook := r.tools.Hook.Listens() && state.UnannouncedPhase != "" && (r.ID == "" || r.ID == state.ID)
		if !owesHook {
			r.sayWhyIdle()
		}
		return owesHook, nil
	}
	if err := r.tools.When.Stop(); err != nil {
		return false, err
	}
	r.edges.Progress.Waiting("the preflight checks")
	if err := r.checkAuditLogs(ctx); err != nil {
		return false, err
	}
	findings, roster := r.preflight.Check(ctx)
	findings = check.Placed(r.Course, slices.Concat(findings, r.preflight.Glimpse(ctx, roster), r.tooShortWindows(roster)))
	r.edges.Progress.Waiting("")
	if err := cmp.Or(context.Cause(ctx), finding.Refusal(r.Verb(), findings)); err != nil {
		// What preflight found may be the half-done work of a run that began a moment ago.
		if locked := r.journal.Overtaken(ctx); locked != nil {
			return false, locked
		}
		if begun := r.journal.Stored().State; r.edges.Witness != nil && ctx.Err() == nil && begun != nil && !begun.Finished() {
			r.edges.Witness.TurnedAway(begun)
		}
		return false, err
	}
	finding.Warn(r.edges.Progress, findings)
	for _, note := range r.Notes {
		r.edges.Progress.Info(note)
	}
	r.machinesAtStart = roster
	r.showPhases()
	return true, nil
}

func (r *Run) tryConditions(ctx context.Context) error {
	err := r.journal.TryConditions(ctx)
	return cmp.Or(finding.Refusal(r.Verb(), check.UnconditionalStore(err)), err)
}

func (r *Run) underLease(ctx context.Context) error {
	if r.Kind == intent.Starting {
		if err := r.journal.KeepHistory(ctx); err != nil {
			return err
		}
	}
	r.journal.Edit(func(state *checkpoint.State) {
		state.SpecHash = r.edges.Cluster.SpecHash
		state.BeginRun(checkpoint.Run{Who: r.Who, Version: r.Version, StartedAt: time.Now().UTC(), Overrides: r.Overrides.Flags(), Approval: r.Approval})
	})
	witness := r.edges.Witness
	if witness != nil {
		r.journal.StampWith(witness.Stamp)
	}
	held, stopRenewing, err := r.journal.Acquire(ctx, r.Who)
	if err != nil {
		return err
	}
	if witness != nil {
		witness.Began(r.journal.State)
	}
	r.tools.DriftHeld = r.Kind != intent.Starting
	err = r.walk(held)
	if err != nil && held.Err() != nil {
		err = context.Cause(held) // a lost lease, rather than the call that it cut short
	}
	stopRenewing()
	r.release(ctx, err)
	return err
}

// release lets go of what the run holds, quickly if it was told to stop.
func (r *Run) release(ctx context.Context, outcome error) {
	limit := journal.RenewEvery
	if ctx.Err() != nil {
		limit = releaseLimit
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	brief, cancelBrief := context.WithTimeout(ctx, limit/2)
	defer cancelBrief()
	r.leaveDrift(brief, outcome)
	if r.journal.Check() != nil {
		return
	}
	if err := r.journal.Save(ctx, func(state *checkpoint.State) { state.EndRun(time.Now(), r.ExitCode(outcome), outcome) }); err != nil {
		r.edges.Progress.Warn(fmt.Sprintf("the lease was not released, and runs out in %v: %v", journal.LeaseLife, err))
	}
}

// leaveDrift lets Karpenter replace drifted nodes again, unless their replacements might be unable to join.
func (r *Run) leaveDrift(ctx context.Context, outcome error) {
	note := ""
	awaitsTerraform := fault.KindOf(outcome) == fault.Paused && check.Terraformed(r.machinesAtStart.Groups) && r.edges.Apply == nil
	if r.tools.DriftHeld && (awaitsTerraform || r.tools.UnsafeStretch() == intent.NodesCannotJoin) {
		note = "Karpenter's drift stays held until a later run has replaced the masters"
	} else if r.tools.DriftHeld && r.tools.SparesDrifted() {
		note = "Karpenter's drift stays held until reissue gets to the nodes, or a rollback, so that they are replaced only once"
	} else if err := step.ReleaseDrift(ctx, r.tools); err != nil {
		note = fmt.Sprintf("Karpenter's drift may stay held until the next run: %v", err)
	}
	hasNodePool := func(node kube.Node) bool { return node.NodePool != "" }
	if note != "" && (step.UsesKarpenter(r.machinesAtStart) || slices.ContainsFunc(r.edges.Kube.Nodes(), hasNodePool)) {
		r.edges.Progress.Warn(note)
	}
}
