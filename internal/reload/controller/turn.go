package controller

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// maxRestores ends a fight with a tool that strips the record from a workload.
const maxRestores = 3

// turn is one look at one managed workload.
type turn struct {
	*reconciler
	memory *memory
	plan   *reload.Plan

	queued   bool          // it waits for a place under the cap
	again    time.Duration // when to look next; 0 for when something changes
	problems []note        // lasting ones, each told once
	news     []note        // to tell once the step is written
	ended    time.Duration // how long a delivery took that ends with this step
}

func (t *turn) take(ctx context.Context, w workload.Workload, wishes policy.Policy) (err error) {
	live := digest.NewLive(ctx, t.api, w.Namespace)
	if t.plan, err = t.assess(ctx, w, wishes, t.memory, live); err != nil {
		return err
	}
	var step reload.Step
	if t.mayDeliver() {
		step = t.plan.Deliver(t.plan.Changed)
		t.announce(step)
	} else {
		step = t.plan.Keep()
		if t.plan.EditsTemplate(step) {
			t.announcePins(step)
		} else if step.Record.Delivery != nil {
			step.Record.Delivery = t.follow(ctx, *step.Record.Delivery)
		}
	}
	if err := live.Err(); err != nil {
		return err
	}
	if err := t.commit(ctx, step); err != nil {
		return err
	}

	delivery := step.Record.Delivery
	if delivery == nil || !delivery.Evicts {
		t.evictions.stop(w.ID)
	}
	switch {
	case delivery != nil && !delivery.Stalled:
		t.rollouts.adopt(w.ID)
	case !t.queued:
		t.rollouts.release(w.ID)
	}
	return nil
}

// mayDeliver reports whether there are changes to deliver now. If they must wait, it notes why.
func (t *turn) mayDeliver() bool {
	plan := t.plan
	changed := strings.Join(reload.IDs(plan.Changed), ", ")
	switch {
	case plan.Stopped:
		t.problems = append(t.problems, warning("Reverted",
			"rotator's edit of the pod template was taken back, so it stops until the next change. If a tool manages the template, "+
				"set %s: evict, or for snapshots turn the webhook on", policy.OnChange))
	case len(plan.Changed) > 0 && len(plan.Missing) > 0:
		t.problems = append(t.problems, warning("Held",
			"%s changed, but new pods could not start without %s", changed, strings.Join(plan.Missing, ", ")))
	case len(plan.Changed) > 0:
		t.again = t.memory.debounce(plan)
		if t.again > 0 {
			return false
		}
		if plan.Action(plan.Changed) == policy.Notify {
			return true // it replaces no pod, so the cap does not apply
		}
		t.queued = !t.rollouts.acquire(plan.Workload.ID)
		return !t.queued
	}
	t.memory.endDebounce()
	return false
}

func (t *turn) announce(step reload.Step) {
	reason := map[policy.Action]string{policy.Restart: "Restarting", policy.Evict: "Evicting", policy.Notify: "Notified"}[step.Action]
	if reason != "" {
		t.news = append(t.news, normal(reason, "%s changed", strings.Join(reload.IDs(t.plan.Changed), ", ")))
	}
}

func (t *turn) announcePins(step reload.Step) {
	if pins := slices.Sorted(maps.Values(step.Record.Pins)); len(pins) > 0 {
		t.news = append(t.news, normal("Pinned", "the pod template names %s", strings.Join(pins, ", ")))
	} else {
		t.news = append(t.news, normal("Unpinned", "the pod template names its sources again"))
	}
}

// follow returns the delivery as it stands now, or nil once it has ended.
func (t *turn) follow(ctx context.Context, delivery record.Delivery) *record.Delivery {
	changed := strings.Join(delivery.Changed, ", ")
	age := t.plan.Now.Sub(delivery.Since)
	left := t.options.RolloutTimeout - age
	progress := t.plan.Workload.Progress()
	if delivery.Evicts {
		progress = t.evictions.follow(ctx, t.plan.Workload, delivery)
	} else if left <= 0 && progress.Stuck == "" {
		progress.Stuck = "it has not ended in " + t.options.RolloutTimeout.String()
	}

	switch {
	case progress.Done:
		t.ended = age
		t.news = append(t.news, normal("Delivered", "every pod has the new %s", changed))
		return nil
	case progress.Stuck != "" && !delivery.Stalled:
		delivery.Stalled = true
		t.news = append(t.news, warning("Stalled", "not every pod has the new %s: %s", changed, progress.Stuck))
	case left > 0 && (t.again == 0 || left < t.again):
		t.again = left
	}
	return &delivery
}

func (t *turn) commit(ctx context.Context, step reload.Step) error {
	onlyRestores := !t.plan.Advances(step) && t.plan.LostRecord()
	if onlyRestores && t.memory.restores >= maxRestores {
		t.problems = append(t.problems, warning("RecordRemoved",
			"something keeps removing the annotation rotator/record, so a change made while the controller is down would be missed"))
		return nil
	}
	written, err := t.plan.Commit(ctx, t.api, step)
	if written == nil {
		return err
	}
	t.memory.patchedFrom, t.memory.record = t.plan.Workload.Object.GetResourceVersion(), written.Encode()
	if onlyRestores {
		t.memory.restores++
	} else {
		t.memory.restores = 0
	}
	if step.Action != policy.None {
		t.memory.endDebounce()
	}
	if t.ended > 0 {
		deliverySeconds.Observe(t.ended.Seconds())
	}
	t.tell(ctx, t.plan.Workload, t.news...)
	return nil
}
