package reload

import (
	"slices"
	"time"

	"rotator/internal/kinds"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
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
func (p *Plan) noticeReverts(recordUndone bool) {
	if p.fightIsOver() {
		p.next.Reverts = record.Reverts{}
	}
	delivery := p.next.Delivery
	stampLost := delivery.StampLostFrom(p.Workload.Template.Annotations) && !p.newRollout
	calledOff := delivery != nil && (delivery.Evicts || delivery.Run != "") && p.Policy.Action == policy.None
	if stampLost || calledOff || p.pinSwapped() {
		p.next.Delivery = nil
	}

	undone := recordUndone || p.pinSwapped()
	stampReverted := stampLost && !undone
	pinReverted := p.pinLost() && !p.newRollout
	if stampReverted {
		p.markUndelivered(delivery.Changed)
	}
	if stampReverted || pinReverted {
		count := p.next.Reverts.Count + 1
		// Only a Deployment's undo brings its record back. Of the others', nothing tells it from a revert.
		if p.Workload.Kind != kinds.Deployment && !pinReverted {
			count = maxReverts
		}
		p.next.Reverts = record.Reverts{Count: count, Of: p.Fingerprint, Last: p.Now.UTC().Truncate(time.Second)}
	}
	p.Stopped = p.next.Reverts.Count >= maxReverts
}

// fightIsOver reports whether the reverts that were counted so far have ceased to matter.
func (p *Plan) fightIsOver() bool {
	reverts := p.next.Reverts
	if p.newRollout || reverts.Of != p.Fingerprint {
		return true
	}
	stopped := reverts.Count >= maxReverts
	return !stopped && p.pinLost() && p.Now.Sub(reverts.Last) > revertMemory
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
