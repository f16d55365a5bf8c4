package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

const (
	// maxRestores ends a fight with a tool that strips the record from a workload.
	maxRestores = 3
	// unmatchedGrace lets one apply create a workload first, and then what its annotations name.
	unmatchedGrace = 3 * time.Second
)

// turn is one look at one workload.
type turn struct {
	*reconciler
	memory *memory
	plan   *reload.Plan

	queued   bool          // it waits for a place under the cap
	rode     bool          // its own rollout has brought the changes
	awaits   bool          // it waits for a canary
	trying   []string      // the inputs that it is to be the canary of
	again    time.Duration // when to look next; 0 for when something changes
	problems []note        // lasting ones, each told once
	news     []note        // to tell once the step is written
	ended    time.Duration // how long a delivery took that ends with this step
}

func (t *turn) lookAgainIn(wait time.Duration) {
	if wait > 0 && (t.again == 0 || wait < t.again) {
		t.again = wait
	}
}

func (t *turn) look(ctx context.Context, w workload.Workload) (err error) {
	wishes, managed := t.policyOf(w)
	t.complain(wishes.Problems)
	if !managed {
		t.letGo(w.ID)
		return nil
	}
	live := digest.NewLive(ctx, t.api, w.Namespace)
	if t.plan, err = t.assess(ctx, w, wishes, t.memory, live); err == nil {
		t.checkNames()
		err = t.take(ctx, live)
	}
	if err != nil {
		t.memory.keepFirstSight(t.plan)
		t.shareTrial(t.plan.Canary(), t.plan.Delivery())
		return err
	}
	t.memory.unrecorded = nil
	return nil
}

func (t *turn) complain(problems []policy.Problem) {
	for _, problem := range problems {
		t.problems = append(t.problems, badAnnotation(problem))
	}
}

func (t *turn) checkNames() {
	unmatched := t.plan.Policy.Unmatched(t.plan.Uses(), t.plan.Objects)
	if len(unmatched) == 0 {
		t.memory.unmatchedSince = time.Time{}
	} else if t.hasWaited(&t.memory.unmatchedSince, unmatchedGrace) {
		t.complain(unmatched)
	}
}

// hasWaited begins a wait if since is zero, and arranges a look at its end.
func (t *turn) hasWaited(since *time.Time, period time.Duration) bool {
	if since.IsZero() {
		*since = t.plan.Now
	}
	left := since.Add(period).Sub(t.plan.Now)
	t.lookAgainIn(left)
	return left <= 0
}

func (t *turn) take(ctx context.Context, live *digest.Live) error {
	step, err := t.decide(ctx)
	if err := cmp.Or(err, live.Err()); err != nil {
		return err
	}
	t.judgeTrial(&step)
	if err := t.commit(ctx, step); err != nil {
		return err
	}

	id, delivery := t.plan.Workload.ID, step.Record.Delivery
	t.shareTrial(step.Record.Canary, delivery)
	if delivery == nil || !delivery.Evicts {
		t.evictions.stop(id)
	}
	switch {
	case delivery != nil && !delivery.Stalled:
		t.rollouts.adopt(id)
	case !t.queued:
		t.rollouts.release(id)
	}
	return nil
}

func (t *turn) decide(ctx context.Context) (step reload.Step, err error) {
	if t.plan.Edited() {
		t.memories.noteEdit(t.plan.Workload.ID, reload.Edit{Manifest: t.plan.Manifest(), Seen: t.plan.Now})
	}
	due, debounce := t.changesAreDue()
	switch ride := t.ride(ctx, due); {
	case ride == arrived:
		step = t.plan.Absorb()
		t.news = append(t.news, normal("Delivered", "every pod has the new %s, from the workload's own rollout", changesOf(t.plan)))
	case due && ride == noRide && t.mayDeliver(debounce):
		step = t.plan.Deliver(t.plan.Changed)
		t.announce(step)
		return step, nil
	default:
		step = t.plan.Keep()
	}
	if t.plan.EditsTemplate(step) {
		t.announceEdit(step)
	} else if step.Record.Delivery != nil {
		step.Record.Delivery, err = t.follow(ctx, step.Record)
	}
	return step, err
}

// changesAreDue reports whether there are changes that can be delivered, and how much longer they should gather.
func (t *turn) changesAreDue() (due bool, debounce time.Duration) {
	if problem, blocked := obstacle(t.plan); blocked {
		t.problems = append(t.problems, problem)
	} else if len(t.plan.Changed) > 0 {
		return true, t.memory.debounce(t.plan)
	}
	t.memory.endDebounce()
	return false, 0
}

func (t *turn) mayDeliver(debounce time.Duration) bool {
	switch {
	case debounce > 0:
		t.lookAgainIn(debounce)
		return false
	case t.jobIsBeingReplaced():
		return false // the change stays owed, since another delivery would make another stand-in
	case t.plan.Action(t.plan.Changed) == policy.Notify:
		return true // it replaces no pod, so neither the canary nor the cap applies
	case t.options.Canary && !t.passesCanary():
		return false
	}
	t.queued = !t.rollouts.acquire(t.plan.Workload.ID)
	return !t.queued
}

func (t *turn) announce(step reload.Step) {
	reason := map[policy.Action]string{policy.Restart: "Restarting", policy.Evict: "Evicting", policy.Notify: "Notified"}[step.Action]
	if reason == "" {
		return
	}
	if t.plan.Workload.Kind.Runs() {
		reason = "Running"
	}
	started := normal(reason, "%s changed", changesOf(t.plan))
	if len(t.trying) > 0 {
		started.message += ", and this workload is the canary"
	}
	started.alert = true
	t.news = append(t.news, started)
}

func (t *turn) announceEdit(step reload.Step) {
	if scheduler := step.Template.Spec.SchedulerName; scheduler != t.plan.Workload.Template.Spec.SchedulerName {
		t.news = append(t.news, normal("SchedulingEnabled", "all that its pods need is there, so %s is their scheduler again", scheduler))
		return
	}
	if pins := slices.Sorted(maps.Values(step.Record.Pins)); len(pins) > 0 {
		t.news = append(t.news, normal("Pinned", "the pod template names %s", strings.Join(pins, ", ")))
	} else {
		t.news = append(t.news, normal("Unpinned", "the pod template names its sources again"))
	}
}

// follow returns the delivery as it stands now, or nil once it has ended.
func (t *turn) follow(ctx context.Context, r record.Record) (_ *record.Delivery, err error) {
	w, delivery := t.plan.Workload, *r.Delivery
	progress := w.Progress()
	switch {
	case delivery.Evicts:
		progress = t.evictions.follow(ctx, w, delivery)
	case delivery.Run != "":
		if progress.Done, err = t.run(ctx, r); progress.Done || err != nil {
			return nil, err
		}
	}
	stands := standingOf(delivery, progress, t.plan.Now, t.options.RolloutTimeout)
	t.ended, t.news = stands.took, append(t.news, stands.news...)
	t.lookAgainIn(stands.again)
	return stands.delivery, nil
}

func (t *turn) commit(ctx context.Context, step reload.Step) error {
	onlyRestores := !t.plan.Advances(step) && t.plan.LostRecord()
	if onlyRestores && t.memory.restores >= maxRestores {
		t.problems = append(t.problems, warning("RecordRemoved",
			"something keeps removing the annotation rotator/record, so a change made while the controller is down would be missed"))
		return nil
	}
	written, err := t.plan.Commit(ctx, t.api, step)
	if step.Action != policy.None && !apierrors.IsConflict(err) {
		countDelivery(t.plan.Workload.ID, err)
	}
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
