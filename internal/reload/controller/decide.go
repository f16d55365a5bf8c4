package controller

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"rotator/internal/reload"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// The functions of this file read no clock and change nothing. A turn gathers what they need, and acts on their answers.

func changesOf(plan *reload.Plan) string { return strings.Join(reload.IDs(plan.Changed), ", ") }

// obstacle says what keeps any change from being delivered.
func obstacle(plan *reload.Plan) (_ note, blocked bool) {
	switch {
	case plan.Stopped:
		return warning("Reverted",
			"rotator's edit of the pod template was taken back, so it stops until the next change. If a tool manages the template, "+
				"set %s: evict, or for snapshots turn the webhook on", policy.OnChange), true
	case len(plan.Changed) > 0 && len(plan.Missing) > 0:
		return warning("Held", "%s changed, but new pods could not start without %s", changesOf(plan), strings.Join(plan.Missing, ", ")), true
	}
	return note{}, false
}

// standing is how a delivery stands.
type standing struct {
	delivery *record.Delivery // nil once it has ended
	took     time.Duration    // more than 0 once it has ended
	again    time.Duration    // when its time runs out
	news     []note
}

// standingOf leaves the timeout of evictions to their round, which counts from the last pod that it replaced.
func standingOf(delivery record.Delivery, progress workload.Progress, now time.Time, timeout time.Duration) standing {
	changed, age := strings.Join(delivery.Changed, ", "), now.Sub(delivery.Since)
	if !delivery.Evicts && age >= timeout && progress.Stuck == "" {
		progress.Stuck = "it has not ended in " + timeout.String()
	}
	switch {
	case progress.Done:
		took := max(age, time.Nanosecond) // another leader's clock may have been ahead
		return standing{took: took, news: []note{normal("Delivered", "every pod has the new %s", changed)}}
	case progress.Stuck != "" && !delivery.Stalled:
		delivery.Stalled = true
		return standing{delivery: &delivery, news: []note{warning("Stalled", "not every pod has the new %s: %s", changed, progress.Stuck)}}
	}
	return standing{delivery: &delivery, again: timeout - age}
}

// trialNews is what one turn has seen that bears on the workload's trial.
type trialNews struct {
	trying []string // the inputs that it is to be the canary of
	ended  bool     // its delivery has
	rode   bool     // its own rollout has brought the changes
}

// verdict is what becomes of a trial.
type verdict struct {
	canary record.Canary // to record
	over   bool          // it has passed, or was released
	proved []reload.Input
	news   []note
}

// verdictOn begins, keeps or ends a workload's own trial.
func verdictOn(plan *reload.Plan, step reload.Step, seen trialNews) verdict {
	canary, changed := step.Record.Canary, reload.IDs(plan.Changed)
	if step.Action != policy.None { // the values that it tried are gone
		canary.Of = slices.DeleteFunc(slices.Clone(canary.Of), func(id string) bool { return slices.Contains(changed, id) })
	}
	if step.Action != policy.None && len(seen.trying) > 0 {
		// Each trial has its own ID, so a release that is left on the workload frees no later one.
		id := sha256.Sum256(fmt.Append(nil, plan.Fingerprint, step.Record.Serial))
		canary = record.Canary{ID: fmt.Sprintf("%.4x", id), Of: slices.Concat(canary.Of, seen.trying)}
	}
	tried := slices.DeleteFunc(slices.Clone(plan.Inputs), func(input reload.Input) bool {
		return !input.Trigger || !slices.Contains(canary.Of, input.ID())
	})
	released := plan.Workload.Object.GetAnnotations()[policy.Release] == canary.ID
	// A rollout also ends when someone scales a broken canary to nothing.
	passed := (seen.ended || seen.rode) && plan.Workload.Replicas > 0
	switch {
	case len(tried) == 0:
		return verdict{}
	case !released && !passed:
		return verdict{canary: record.Canary{ID: canary.ID, Of: reload.IDs(tried)}}
	}
	// A value that has changed again was not what it tried.
	v := verdict{over: true, proved: slices.DeleteFunc(tried, func(input reload.Input) bool { return slices.Contains(changed, input.ID()) && !seen.rode })}
	if released {
		v.news = []note{normal("Released", "the other workloads get %s too", strings.Join(canary.Of, ", "))}
	}
	return v
}

// toTell picks the problems that are new, or for a reminder all. Only a new one goes to the chat.
func toTell(problems, told []note, remind bool) (notes []note) {
	for _, problem := range problems {
		// A refusal's text may differ with each try.
		known := slices.ContainsFunc(told, func(earlier note) bool {
			return earlier == problem || earlier.reason == failed && problem.reason == failed
		})
		problem.alert = problem.alert && !known
		if remind || !known {
			notes = append(notes, problem)
		}
	}
	return notes
}

// isNews reports whether --webhook-url is to hear of a change.
func (c change) isNews(defaults policy.Defaults) bool {
	switch {
	case c.before == nil:
		return defaults.OnCreate
	case c.after == nil:
		return defaults.OnDelete
	}
	return !c.before.SameValues(c.after)
}
