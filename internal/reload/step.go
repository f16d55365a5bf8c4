package reload

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/peer"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
)

// Step is what to write to a workload.
type Step struct {
	Record   record.Record
	Template *corev1.PodTemplateSpec
	Action   policy.Action // None when no pod is restarted or told
	copies   []snapshot.Copy
}

// Keep delivers nothing. It records what is new, and keeps pins in place.
func (p *Plan) Keep() Step { return p.step(nil) }

// Action returns how these changes would reach the pods.
func (p *Plan) Action(changed []Input) policy.Action {
	needsNewPods := slices.ContainsFunc(changed, func(input Input) bool { return !input.InPlace })
	needsNewTemplate := slices.ContainsFunc(changed, p.isPinned)
	switch {
	case p.Policy.Action == policy.Notify && !needsNewPods:
		return policy.Notify
	case p.Policy.Action == policy.Evict && !needsNewTemplate:
		return policy.Evict
	}
	return policy.Restart
}

// Deliver brings these changes to the pods.
func (p *Plan) Deliver(changed []Input) Step {
	renew := objectsOf(changed)
	step := p.step(renew)
	step.Action = p.Action(changed)
	live := func(input Input) bool { return step.Record.Pins[input.Object().String()] == "" }
	// The pods get more than what changed: all that the action reaches, unless an old copy stands in for it.
	for _, input := range p.Inputs {
		reached := input.InPlace || step.Action != policy.Notify
		fresh := live(input) || slices.Contains(renew, input.Object())
		if reached && fresh && input.Current != "" {
			step.Record.Digests[input.ID()] = input.Current
		}
		if input.Listed && input.Current == digest.Absent && !slices.Contains(p.Policy.Named(), input.Ref) {
			delete(step.Record.Digests, input.ID()) // only a pattern matched it, so it may never be back
		}
	}

	delivery := &record.Delivery{Changed: IDs(changed), Since: p.Now.UTC().Truncate(time.Millisecond)}
	switch {
	case step.Action == policy.Notify:
		return step
	case step.Action == policy.Evict:
		delivery.Evicts = true
	case p.Workload.Kind.Runs():
		delivery.Run = p.Workload.RunName(step.Record.Serial)
	case p.Policy.RestartsInPlace:
		// Argo replaces the pods made before this time, and counts in whole seconds.
		delivery.RestartAt = delivery.Since.Truncate(time.Second).Add(time.Second)
	case slices.ContainsFunc(changed, live):
		delivery.Stamp = p.Now.UTC().Format(time.RFC3339Nano)
		metav1.SetMetaDataAnnotation(&step.Template.ObjectMeta, record.Stamp, delivery.Stamp)
	case maps.Equal(step.Record.Pins, p.template.Pins):
		step.Action = policy.None // the source has come back to what the copy holds
		return step
	}
	step.Record.Delivery = delivery
	return step
}

// IDs names the inputs.
func IDs(inputs []Input) []string {
	ids := make([]string, len(inputs))
	for i, input := range inputs {
		ids[i] = input.ID()
	}
	return ids
}

func objectsOf(inputs []Input) (objects []consumers.Ref) {
	for _, input := range inputs {
		objects = append(objects, input.Object())
	}
	return objects
}

// step records the baselines and chooses the pins, with new copies of the objects to renew.
func (p *Plan) step(renew []consumers.Ref) Step {
	step := Step{Record: p.next, Action: policy.None}
	step.Record.Digests = map[string]string{}
	for _, input := range p.Inputs {
		if baseline := p.baseline(input); baseline != "" {
			step.Record.Digests[input.ID()] = baseline
		}
	}
	step.Record.Pins = p.template.Pins
	if !p.Stopped || renew != nil {
		step.Record.Pins, step.copies = snapshot.Pin(snapshot.Request{
			Template: p.template, Policy: p.Policy, Objects: p.Objects, Key: p.Key,
			Previous: p.next.Pins, NewRollout: p.newRollout, Renew: renew, Owed: objectsOf(p.Changed),
		})
	}
	step.Template = p.template.With(step.Record.Pins)
	if spec := &step.Template.Spec; spec.SchedulerName == peer.WaveScheduler && p.Policy.Scheduler != "" && len(p.Missing) == 0 {
		spec.SchedulerName = p.Policy.Scheduler
	}
	return step
}

// EditsTemplate reports whether the step starts a rollout.
func (p *Plan) EditsTemplate(step Step) bool {
	return !equality.Semantic.DeepEqual(step.Template, p.Workload.Template)
}

// Advances reports whether the step has anything new to write.
func (p *Plan) Advances(step Step) bool {
	return step.Record.Encode() != p.previous.Encode() || p.EditsTemplate(step)
}

// LostRecord reports whether the workload's latest record was removed from it, or replaced by an older one.
func (p *Plan) LostRecord() bool {
	return record.Decode(p.Workload.Record()).Serial < p.previous.Serial
}

// Commit carries the step out, and returns the record if it wrote one. What
// comes before the patch is safe to repeat, and the patch itself is guarded.
func (p *Plan) Commit(ctx context.Context, api client.Client, step Step) (*record.Record, error) {
	for _, planned := range step.copies {
		if err := planned.Create(ctx, api, p.Workload.Namespace, p.Key); err != nil {
			return nil, err
		}
	}
	var err error
	switch step.Action {
	case policy.Notify:
		err = p.Workload.Nudge(ctx, api, p.Fingerprint)
	case policy.Evict:
		// A pod's own time, because this machine's clock may differ from the API server's.
		step.Record.Delivery.EvictsUntil, err = p.Workload.YoungestPodTime(ctx, api)
	}
	if err != nil {
		return nil, err
	}
	if !p.Advances(step) && !p.LostRecord() {
		return nil, nil
	}
	step.Record.Serial++
	if err := p.Workload.Write(ctx, api, step.Template, step.Record); err != nil {
		return nil, err
	}
	return &step.Record, nil
}
