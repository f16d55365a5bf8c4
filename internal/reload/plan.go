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
	missing  bool   // it is absent and required, so no pod can be running with that state
}

// Plan is the assessment of one workload.
type Plan struct {
	Facts
	Inputs      []Input  // sorted by ID
	Changed     []Input  // the triggers that are yet to be delivered
	Missing     []string // what new pods could not start without
	Fingerprint string   // of the action and the triggers' present values
	Stopped     bool     // something keeps taking back edits of the template

	template   snapshot.Template
	previous   record.Record // the latest that was written
	next       record.Record // what a step starts from
	newRollout bool          // someone has changed the manifest since the last record
}

// Assess compares what the workload was given with what there is now.
func Assess(facts Facts) *Plan {
	p := &Plan{Facts: facts, template: snapshot.Split(facts.Workload.Template)}
	previous, undone := record.Latest(facts.Workload.Record(), facts.OtherRecords)
	p.previous, p.next = previous, previous
	if previous.Key != facts.Key.ID() {
		// Digests under another key cannot be compared, so this is a first sight.
		p.next = record.Record{Version: record.Version, Serial: previous.Serial, Key: facts.Key.ID(), Pins: p.template.Pins}
	}
	manifest := p.template.Manifest()
	p.newRollout = p.next.Manifest != "" && p.next.Manifest != manifest
	p.next.Manifest = manifest

	uses := p.Uses()
	p.Inputs, p.Missing = p.findInputs(uses), p.findMissing(uses)
	p.Fingerprint = p.fingerprint()
	p.noticeReverts(undone)
	for _, input := range p.Inputs {
		baseline := p.baseline(input)
		if input.Trigger && baseline != "" && baseline != input.Current {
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
func (p *Plan) findInputs(uses []consumers.Use) []Input {
	byID := map[string]Input{}
	for _, use := range uses {
		if use.Delivered() {
			input := policy.Input{Ref: use.Ref()}
			byID[input.ID()] = Input{Input: input}
		}
	}
	for _, trigger := range p.Policy.Triggers(uses, p.Objects, p.recordedObjects()) {
		byID[trigger.ID()] = Input{Input: trigger, Trigger: true}
	}
	var inputs []Input
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		inputs = append(inputs, p.describe(byID[id], uses))
	}
	return inputs
}

func (p *Plan) recordedObjects() []consumers.Ref {
	var objects []consumers.Ref
	for id := range p.next.Digests {
		if ref, err := policy.RefOf(id); err == nil {
			objects = append(objects, ref.Object())
		}
	}
	return objects
}

// describe fills in what the objects, the record and the uses say of an input.
func (p *Plan) describe(input Input, uses []consumers.Use) Input {
	object := p.Objects.Get(input.Object())
	input.Current, input.Recorded = input.Digest(p.Key, object), p.next.Digests[input.ID()]
	input.InPlace = !p.isPinned(input)
	for _, use := range uses {
		if !use.Delivered() || !use.Ref().Overlaps(input.Ref) {
			continue
		}
		if !use.InPlace() {
			input.InPlace = false
		}
		if input.Current == digest.Absent && object.Lacks(use) {
			input.missing = true
		}
	}
	if input.OutlastsObject && object == nil {
		input.Current = input.Recorded
	}
	return input
}

func (p *Plan) isPinned(input Input) bool {
	_, pinned := p.Pin(input.Ref)
	return pinned
}

func (p *Plan) findMissing(uses []consumers.Use) []string {
	var missing []string
	for _, use := range uses {
		ref := use.Ref()
		if p.Objects.Get(ref.Object()).Lacks(use) && !slices.Contains(missing, ref.String()) {
			missing = append(missing, ref.String())
		}
	}
	return missing
}

func (p *Plan) fingerprint() string {
	hash := sha256.New()
	for _, input := range p.Inputs {
		if input.Trigger {
			fmt.Fprintln(hash, input.ID(), input.Current)
		}
	}
	fmt.Fprintln(hash, p.Policy.Action)
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// baseline is the digest of what the pods hold, as far as can be known without delivering.
func (p *Plan) baseline(input Input) string {
	if input.missing {
		return input.Recorded
	}
	firstSight := input.Recorded == ""
	// Someone else's rollout brings the present values. A trigger is delivered all the
	// same, since it may have changed after that rollout began, unless it was given up on.
	rolledOut := p.newRollout && (!input.Trigger || input.Recorded == undelivered)
	if firstSight || rolledOut {
		return input.Current
	}
	return input.Recorded
}
