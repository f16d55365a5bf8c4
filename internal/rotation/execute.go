package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

const (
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
		run.EndedAt, run.ExitCode, state.Lease = time.Now().UTC(), r.options.ExitCode(outcome), nil
	})
	if err != nil {
		r.edges.Progress.Warn(fmt.Sprintf("the lease was not released, and runs out in %v: %v", leaseLife, err))
	}
}

// leaveDrift lets Karpenter replace drifted nodes again, unless their replacements might be unable to join.
func (r *Run) leaveDrift(ctx context.Context, outcome error) {
	note := ""
	awaitsTerraform := fault.KindOf(outcome) == fault.Paused && terraformed(r.fleetAtStart) && r.edges.Apply == nil
	if r.driftHeld && (awaitsTerraform || r.unsafeStretch() == nodesCannotJoin) {
		note = "Karpenter's drift stays held until a later run has replaced the masters"
	} else if err := r.releaseDrift(ctx); err != nil {
		note = fmt.Sprintf("Karpenter's drift may stay held until the next run: %v", err)
	}
	if note != "" && (usesKarpenter(r.fleetAtStart) || slices.ContainsFunc(r.edges.Kube.Nodes(), hasNodePool)) {
		r.edges.Progress.Warn(note)
	}
}
