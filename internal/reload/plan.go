// Package reload decides what a workload needs after a Secret or a ConfigMap
// has changed. Assess, Keep and Deliver are pure; Commit does the writing.
package reload

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/snapshot"
	"rotator/internal/reload/workload"
)

// Facts are all that a decision depends on.
type Facts struct {
	Workload     workload.Workload
	Policy       policy.Policy
	OtherRecords []string // the workload's, as kept by its ReplicaSets or in memory
	Objects      digest.Objects
	Key          digest.Key
	Now          time.Time
}

// Input is something that the workload reads or watches.
type Input struct {
	policy.Input
	Trigger  bool
	InPlace  bool   // no container needs a restart to see it change
	Current  string // its digest now
	Recorded string // when it was last delivered; empty at first sight
	unusable bool   // it is absent, and that is no state to record
}

// Plan is the assessment of one workload.
type Plan struct {
	Facts
	Inputs      []Input  // sorted by ID
	Changed     []Input  // the triggers that are yet to be delivered
	Missing     []string // what new pods could not start without
	Fingerprint string   // of the triggers' present values
	Stopped     bool     // something keeps taking back edits of the template

	template   snapshot.Template
	previous   record.Record
	next       record.Record
	newRollout bool // someone has changed the manifest since the last record
}

// Assess compares what the workload was given with what there is now.
func Assess(facts Facts) *Plan {
	p := &Plan{Facts: facts, template: snapshot.Split(facts.Workload.Template)}
	previous, undone := record.Latest(facts.Workload.Record(), facts.OtherRecords)
	p.previous = previous
	if previous.Key != facts.Key.ID() {
		previous = record.Record{Version: record.Version, Serial: previous.Serial, Key: facts.Key.ID(), Pins: p.template.Pins}
	}
	p.next = previous
	p.next.Manifest = p.template.Manifest()
	p.newRollout = previous.Manifest != "" && previous.Manifest != p.next.Manifest

	p.findInputs(previous.Digests)
	p.noticeReverts(undone)
	for _, input := range p.Inputs {
		if input.Trigger && p.baseline(input) != "" && p.baseline(input) != input.Current {
			p.Changed = append(p.Changed, input)
		}
	}
	return p
}

// Delivery returns the delivery that is under way, or nil.
func (p *Plan) Delivery() *record.Delivery { return p.next.Delivery }

// Pin returns the copy that stands in for the object, if there is one.
func (p *Plan) Pin(object consumers.Ref) (name string, pinned bool) {
	name, pinned = p.template.Pins[object.Object().String()]
	return name, pinned
}

// Uses lists what the pod template uses, with sources in place of copies.
func (p *Plan) Uses() []consumers.Use { return consumers.Uses(&p.template.Unpinned.Spec) }

// findInputs covers every use, trigger or not, so that `rotator consumers` can say who is stale.
func (p *Plan) findInputs(recorded map[string]string) {
	uses := p.Uses()
	inputs := map[string]Input{}
	for _, use := range uses {
		if use.Delivered() {
			input := policy.Input{Ref: use.Ref()}
			inputs[input.ID()] = Input{Input: input}
		}
		if p.Objects.Get(use.Ref().Object()).Lacks(use) && !slices.Contains(p.Missing, use.Ref().String()) {
			p.Missing = append(p.Missing, use.Ref().String())
		}
	}
	var followed []consumers.Ref
	for id := range recorded {
		if ref, err := policy.RefOf(id); err == nil {
			followed = append(followed, ref.Object())
		}
	}
	for _, trigger := range p.Policy.Triggers(uses, p.Objects, followed) {
		inputs[trigger.ID()] = Input{Input: trigger, Trigger: true}
	}

	fingerprint := sha256.New()
	for _, id := range slices.Sorted(maps.Keys(inputs)) {
		input := p.describe(inputs[id], uses, recorded[id])
		p.Inputs = append(p.Inputs, input)
		if input.Trigger {
			fmt.Fprintln(fingerprint, id, input.Current)
		}
	}
	fmt.Fprintln(fingerprint, p.Policy.Action)
	p.Fingerprint = fmt.Sprintf("%.8x", fingerprint.Sum(nil))
}

func (p *Plan) describe(input Input, uses []consumers.Use, recorded string) Input {
	object := p.Objects.Get(input.Object())
	_, pinned := p.Pin(input.Ref)
	input.Current, input.Recorded, input.InPlace = input.Digest(p.Key, object), recorded, !pinned
	for _, use := range uses {
		if use.Delivered() && use.Ref().Overlaps(input.Ref) {
			input.InPlace = input.InPlace && use.InPlace()
			input.unusable = input.unusable || input.Current == digest.Absent && object.Lacks(use)
		}
	}
	if input.OutlastsObject && object == nil {
		input.Current = recorded
	}
	return input
}

// baseline is the digest of what the pods hold, as far as can be known without delivering.
func (p *Plan) baseline(input Input) string {
	rolledOut := p.newRollout && (!input.Trigger || input.Recorded == undelivered)
	if !input.unusable && (input.Recorded == "" || rolledOut) {
		return input.Current
	}
	return input.Recorded
}
