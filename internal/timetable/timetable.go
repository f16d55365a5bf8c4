// Package timetable keeps one run to its windows, its soak and any pause. It gives package permit's answers,
// but never one that would stop the rotation where it is unsafe to stay.
package timetable

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"rotator/internal/fault"
	"rotator/internal/intent"
	"rotator/internal/pause"
	"rotator/internal/permit"
	"rotator/internal/progress"
	"rotator/internal/wait"
)

// turnsMissed is how many windows may close while a run gets ready, before it takes them for too short.
const turnsMissed = 3

// Keeper serves the goroutine that walks the plan.
type Keeper struct {
	Course   *intent.Course
	Pause    *pause.Watcher
	Progress progress.Reporter
	// Unsafe says why the rotation should not stop where it is, or "".
	Unsafe func() string

	hasRested bool
	overruled string // the last warning
}

// Permit is a permit.Func.
func (k *Keeper) Permit(d permit.Disruption) permit.Answer {
	answer := permit.Rules{Windows: k.Course.Windows, Left: k.Course.Timeout.Left(), Pause: k.paused()}.Answer(d, time.Now())
	if answer.Go() || k.overrules() {
		return permit.Answer{}
	}
	k.hasRested = k.hasRested || answer.NotNow != ""
	return answer
}

// HasRested reports whether the run was ever told to wait, so that what it read at its start may be days old.
func (k *Keeper) HasRested() bool { return k.hasRested }

// Stop returns the error with which to end here for a pause, if any.
func (k *Keeper) Stop() error {
	if err := k.paused(); err != nil && !k.overrules() {
		return err
	}
	return nil
}

func (k *Keeper) paused() error {
	state, err := k.Pause.Latest()
	switch {
	case err != nil && !k.Course.State().Emergency():
		return err
	case state.Paused && k.Course.HeedsPause(state.StoredAt):
		return state.Stop()
	}
	return nil
}

func (k *Keeper) overrules() bool {
	reason := k.Unsafe()
	if reason == "" {
		return false
	}
	despite := "outside the window"
	if k.paused() != nil {
		despite = "in spite of the pause"
	}
	if warning := fmt.Sprintf("going on to a safe point %s, because %s", despite, reason); warning != k.overruled {
		k.overruled = warning
		k.Progress.Warn(warning)
	}
	return true
}

// Rest is a wait.Rest.
func (k *Keeper) Rest(waitingFor string, until time.Time) {
	progress.Rest(k.Progress, waitingFor, until)
}

// Await returns once a disruption may begin, or with the reason to stop.
func (k *Keeper) Await(ctx context.Context, d permit.Disruption) error {
	return permit.Func(k.Permit).Await(ctx, d, k.Rest)
}

// AwaitReady is Await with a check that has to be fresh when the disruption begins. If the check
// leaves too little of the window, it is made again in the next.
func (k *Keeper) AwaitReady(ctx context.Context, d permit.Disruption, ready func() error) error {
	for range turnsMissed {
		if err := k.Await(ctx, d); err != nil {
			return err
		}
		if err := ready(); err != nil {
			return err
		}
		if answer := k.Permit(d); answer.NotNow == "" {
			return answer.Stop
		}
	}
	return fault.Refused.Errorf("%d windows in a row were too short to make the checks and then %s", turnsMissed, d.Kind).WithHint("widen --window")
}

// Pausable runs a wait that may be cut short anywhere, and ends it for a pause.
func (k *Keeper) Pausable(ctx context.Context, await func(context.Context) error) error {
	if k.Unsafe() != "" {
		return await(ctx)
	}
	ctx, end := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer end(nil)
	watching.Go(func() {
		for wait.Sleep(ctx, time.Second) == nil {
			if err := k.paused(); err != nil {
				end(err)
			}
		}
	})
	if err := await(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
