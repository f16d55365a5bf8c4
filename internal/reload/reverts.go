package reload

import (
	"slices"
	"time"

	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

const (
	// undelivered replaces the digest of a change whose rollout was taken back.
	undelivered = "undelivered"
	maxReverts  = 3
	// revertMemory keeps a manifest that is applied now and then from counting as a fight.
	revertMemory = 15 * time.Minute
)

// noticeReverts tells an undo, which must hold, from a tool that overwrites the
// template, which is given a few more tries.
func (p *Plan) noticeReverts(undone bool) {
	reverts, delivery := &p.next.Reverts, p.next.Delivery
	expired := reverts.Count < maxReverts && p.Now.Sub(reverts.Last) > revertMemory
	if p.newRollout || reverts.Of != p.Fingerprint || expired && reverts.Count > 0 && p.pinLost() {
		*reverts = record.Reverts{}
	}
	undone = undone || p.pinSwapped()
	stampLost := delivery != nil && delivery.Stamp != "" && delivery.Stamp != p.Workload.Template.Annotations[record.Stamp]
	calledOff := delivery != nil && delivery.Evicts && p.Policy.Action == policy.None
	if calledOff || p.pinSwapped() || stampLost && !p.newRollout {
		p.next.Delivery = nil
	}

	stampReverted := stampLost && !undone
	if !p.newRollout && (stampReverted || p.pinLost()) {
		*reverts = record.Reverts{Count: reverts.Count + 1, Of: p.Fingerprint, Last: p.Now.UTC().Truncate(time.Second)}
		if stampReverted {
			p.markUndelivered(delivery.Changed)
		}
		// Only a Deployment's undo brings its record back. Of the others', nothing tells it from a revert.
		if p.Workload.Kind != workload.Deployment && !p.pinLost() {
			reverts.Count = maxReverts
		}
	}
	p.Stopped = reverts.Count >= maxReverts
}

func (p *Plan) markUndelivered(ids []string) {
	for i, input := range p.Inputs {
		if slices.Contains(ids, input.ID()) && p.next.Pins[input.Object().String()] == "" {
			p.Inputs[i].Recorded = undelivered
		}
	}
}

// pinLost reports whether the template names a source again, as after `kubectl apply`.
func (p *Plan) pinLost() bool {
	for object := range p.next.Pins {
		if p.template.Pins[object] == "" {
			return p.Policy.Snapshot.Any()
		}
	}
	return false
}

// pinSwapped reports whether someone has picked another copy.
func (p *Plan) pinSwapped() bool {
	for object, name := range p.template.Pins {
		if before := p.next.Pins[object]; before != "" && before != name {
			return true
		}
	}
	return false
}
