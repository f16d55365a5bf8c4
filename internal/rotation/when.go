package rotation

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/permit"
	"rotator/internal/preview"
	"rotator/internal/roll"
	"rotator/internal/step"
	"rotator/internal/window"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// opening is what has to fit into a window for a phase to begin. There is none for a phase that changes nothing.
func (r *Run) opening(phase phases.Phase, roster roll.Roster) (_ permit.Disruption, disrupts bool) {
	d := permit.Disruption{Kind: permit.Kind("begin " + phase.Name), Takes: preview.Update(r.tools.Seen), SoaksUntil: r.SoaksUntil(phase.Name)}
	switch {
	case r.OpensStretch(phase.Name) == intent.NodesCannotJoin:
		d.Kind, d.Takes = "promote the keys and replace every master", preview.Promotion(r.Course, roster, r.tools.Seen)
	case phase.Does(phases.ReplaceMasters):
		d.Takes += r.tools.Timings.Of(permit.ReplaceMaster).Takes
	}
	return d, slices.ContainsFunc(phase.Steps, func(step phases.Step) bool { return step.Action != phases.Gate && step.Action != phases.Prove })
}

// inTurn passes a phase's checks at a time when the phase may begin.
func (r *Run) inTurn(ctx context.Context, phase phases.Phase, checks func() error) error {
	if err := r.tools.When.Stop(); err != nil {
		return err
	}
	if phase.Name == phases.Promote && phase.Does(phases.ReplaceMasters) {
		if err := step.RequireFreeMasters(ctx, r.tools); err != nil {
			return err
		}
	}
	opening, disrupts := r.opening(phase, r.machinesAtStart)
	if !disrupts {
		return checks()
	}
	return r.tools.When.AwaitReady(ctx, opening, func() error {
		if err := step.SameSpecs(ctx, r.tools); err != nil {
			return err
		}
		return checks()
	})
}

// awaitFirstWindow keeps a new rotation from writing anything, its checkpoint included, until it can begin.
func (r *Run) awaitFirstWindow(ctx context.Context) (waited bool, _ error) {
	if r.Kind != intent.Starting {
		return false, nil
	}
	for _, phase := range r.Selected() {
		if opening, disrupts := r.opening(phase, r.machinesAtStart); disrupts {
			if err := r.tools.When.Await(ctx, opening); err != nil {
				return false, err
			}
			return r.tools.When.HasRested(), step.SameSpecs(ctx, r.tools)
		}
	}
	return false, nil
}

// tooShortWindows finds before the first write what no window would ever have room for.
func (r *Run) tooShortWindows(roster roll.Roster) (findings []finding.Finding) {
	var needs []permit.Disruption
	for _, phase := range r.Selected() {
		if opening, disrupts := r.opening(phase, roster); disrupts && !r.State().Phases.Started(phase.Name) {
			needs = append(needs, permit.Disruption{Kind: opening.Kind, Takes: opening.Takes})
		}
	}
	if r.Selected().Does(phases.ReplaceNodes) {
		needs = append(needs, r.tools.Timings.Of(permit.ReplaceNode))
	}
	if len(needs) == 0 || r.tools.UnsafeStretch() != "" {
		return nil
	}
	longest := slices.MaxFunc(needs, func(a, b permit.Disruption) int { return cmp.Compare(a.Takes, b.Takes) })
	if stop := (permit.Rules{Windows: r.Windows, Left: math.MaxInt64}).Answer(longest, time.Now()).Stop; stop != nil {
		return finding.Blocker("window-too-short", fault.HintOf(stop), "%v", stop).Alone()
	}
	return nil
}

// readPause learns whether there is a pause, and says so if the course will not heed it.
func (r *Run) readPause(ctx context.Context) error {
	if r.Kind == intent.Idle {
		return nil
	}
	watcher := r.tools.When.Pause
	if r.State().Emergency() {
		_ = watcher.Refresh(ctx) // only for the note
	} else if err := step.Retry(ctx, r.edges.Progress, watcher.Refresh); err != nil {
		return err
	}
	if state, _ := watcher.Latest(); state.Paused && !r.HeedsPause(state.StoredAt) {
		r.Note("Rotations were paused %s. That does not stop this run, and holds for later ones until `rotator resume`.", state)
	}
	return nil
}

// noteWhen tells a dry run when --yes would act.
func (r *Run) noteWhen() {
	if state, _ := r.tools.When.Pause.Latest(); state.Paused && r.HeedsPause(state.StoredAt) {
		r.Note("Rotations were paused %s. --yes does nothing until `rotator resume`.", state)
	}
	if next, _ := r.Windows.Next(time.Now(), 0); len(r.Windows) > 0 {
		r.Note("The next window is from %s to %s. The estimate leaves out the time between windows.", window.Moment(next.From), window.Moment(next.To))
	}
}

const putOff = "the next is put off, because the latest rotation could not satisfy the limits either, for "

func (r *Run) sayWhyIdle() {
	if r.NotDue == nil {
		r.edges.Progress.Info("there is nothing to do: that is done already")
		return
	}
	r.edges.Progress.Info("there is nothing to do: no rotation is due")
	if len(r.NotDue.PutOff) > 0 {
		r.edges.Progress.Warn(putOff + words.Some(r.NotDue.PutOff))
	}
}

func (r *Run) noteWhyIdle() {
	switch {
	case r.NotDue == nil:
		r.Note("That is done already: --yes would do nothing.")
	case len(r.NotDue.PutOff) > 0:
		r.Note("--yes would do nothing: %s%s.", putOff, words.Some(r.NotDue.PutOff))
	default:
		r.Note("No rotation is due: --yes would do nothing.")
	}
}
