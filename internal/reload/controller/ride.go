package controller

import (
	"context"

	"rotator/internal/reload"
)

type rideState int

const (
	noRide  rideState = iota
	riding            // someone else's rollout may yet bring the changes
	arrived           // it has
)

type rideKey struct {
	edit        reload.Edit
	fingerprint string
}

// ride does not wait for the debounce, since the sooner it sees the pods, the more it can prove.
// Whenever it cannot tell, the changes get a rollout of their own.
func (t *turn) ride(ctx context.Context, due bool) rideState {
	plan, m := t.plan, t.memory
	w := plan.Workload
	key := rideKey{t.memories.lastEdit(w.ID), plan.Fingerprint}
	if !due || key == m.noRide {
		return noRide
	}
	if m.ride == nil || key != (rideKey{m.ride.Edit, m.ride.Fingerprint}) {
		if m.ride = nil; !plan.MayRide(key.edit, m.lastChange) {
			return noRide
		}
		if pods, err := w.Pods(ctx, t.api); err == nil {
			m.ride = plan.Ride(key.edit, m.lastChange, pods)
		}
	}

	// Counted from the first change, so that edit after edit cannot put it off for good.
	left := m.firstChange.Add(t.options.RolloutTimeout).Sub(plan.Now)
	switch progress := w.Progress(); {
	case m.ride == nil || progress.Stuck != "" || left <= 0:
	case !progress.Done:
		t.lookAgainIn(left)
		return riding
	default:
		if pods, err := w.Pods(ctx, t.api); err == nil && m.ride.Arrived(pods) {
			t.rode = true
			return arrived
		}
	}
	m.ride, m.noRide = nil, key
	return noRide
}
