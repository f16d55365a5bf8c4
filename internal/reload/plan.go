// Package reload decides what a workload needs after a Secret or a ConfigMap
// has changed. Assess, Keep and Deliver are pure; Commit does the writing.
package reload

import (
	"crypto/sha256"
	"fmt"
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
	// Unrecorded are objects as they were first seen, while no record of that could be written.
	Unrecorded map[consumers.Ref]*digest.Object
	Key        digest.Key
	Now        time.Time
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
	p.next.Ignored = p.findIgnored(uses)
	p.Inputs, p.Missing = p.findInputs(uses), p.findMissing(uses)
	p.next.Listing = p.listing()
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
func (p *Plan) Uses() []consumers.Use {
	spec := &p.template.Unpinned.Spec
	return slices.DeleteFunc(append(consumers.Uses(spec), consumers.Classes(spec)...), func(use consumers.Use) bool {
		return !p.Policy.Install.Reads(use.Kind)
	})
}

// Manifest is a hash of the pod template as its author wrote it.
func (p *Plan) Manifest() string { return p.next.Manifest }

// Edited reports whether someone has changed the manifest since the last record.
func (p *Plan) Edited() bool { return p.newRollout }

// Canary returns the trial that the workload is in, if any.
func (p *Plan) Canary() record.Canary { return p.next.Canary }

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
