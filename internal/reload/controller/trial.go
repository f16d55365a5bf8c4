package controller

import (
	"slices"
	"strings"
	"time"

	"rotator/internal/reload"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
)

// unfitGrace is how long a workload that would make a poor canary waits for a better one.
const unfitGrace = 2 * time.Second

// passesCanary reports whether the changes may go to this workload now: as their canary, or after it.
func (t *turn) passesCanary() bool {
	plan := t.plan
	w := plan.Workload
	// With no pods to replace, it could neither prove a value nor come to harm.
	proves := w.Replicas > 0 && (w.Manual == "" || plan.Action(plan.Changed) == policy.Evict)
	inTrial := len(plan.Canary().Of) > 0
	ready := proves && (w.Progress().Done || inTrial) || t.hasWaited(&t.memory.unfitSince, unfitGrace)

	changed := plan.Changed
	if inTrial && trialOf(w.ID, plan.Canary(), plan.Delivery()).failed {
		// It would fail with any other change too, and so hold up the users of that.
		changed = slices.DeleteFunc(slices.Clone(changed), func(input reload.Input) bool { return !slices.Contains(plan.Canary().Of, input.ID()) })
	}
	awaited, unproved := t.canaries.ask(w.ID, t.values(changed), proves && ready)
	switch {
	case awaited != nil:
		t.awaits, t.memory.unfitSince = true, time.Time{}
		t.problems = append(t.problems, t.waitingFor(*awaited))
		return false
	case len(unproved) > 0 && !ready:
		return false
	}
	for _, input := range plan.Changed {
		if proves && slices.ContainsFunc(unproved, func(v value) bool { return v.Ref == inNamespace(input.Ref, w.Namespace) }) {
			t.trying = append(t.trying, input.ID())
		}
	}
	return true
}

func (t *turn) waitingFor(awaited trial) note {
	canary := awaited.canary
	if !awaited.failed {
		return normal("AwaitingCanary", "%s changed, and goes to %s first", changesOf(t.plan), canary)
	}
	held := warning("CanaryFailed", "%s changed, but %s did not become ready with it. Mend the value, or deliver it all the same: "+
		"kubectl annotate --overwrite -n %s %s/%s %s=%s",
		changesOf(t.plan), canary, canary.Namespace, strings.ToLower(string(canary.Kind)), canary.Name, policy.Release, awaited.id)
	held.action, held.alert = awaited.id, true
	return held
}

func (t *turn) values(inputs []reload.Input) []value {
	values := make([]value, len(inputs))
	for i, input := range inputs {
		values[i] = value{input.Input, t.plan.Objects.Get(input.Object())}
		values[i].Ref = inNamespace(input.Ref, t.plan.Workload.Namespace)
	}
	return values
}

// judgeTrial puts the verdict on the workload's own trial in the step's record.
func (t *turn) judgeTrial(step *reload.Step) {
	var v verdict
	if t.options.Canary {
		v = verdictOn(t.plan, *step, trialNews{trying: t.trying, ended: t.ended > 0, rode: t.rode})
	}
	if v.over {
		t.canaries.prove(t.values(v.proved), t.plan.Now)
	}
	step.Record.Canary, t.news = v.canary, append(t.news, v.news...)
}

// shareTrial tells the other workloads what this one's record now says.
func (t *turn) shareTrial(canary record.Canary, delivery *record.Delivery) {
	id := t.plan.Workload.ID
	if !t.awaits {
		t.canaries.stopWaiting(id)
	}
	if keepsItsClaim := t.queued && len(t.trying) > 0; !keepsItsClaim {
		t.canaries.set(id, trialOf(id, canary, delivery))
	}
}
