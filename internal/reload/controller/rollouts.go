package controller

import (
	"slices"
	"sync"

	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// rollouts caps the deliveries in flight. Places go to workloads in the order in which they asked.
type rollouts struct {
	limit int // 0 for none
	wake  func(workload.ID)

	mutex   sync.Mutex
	holders map[workload.ID]bool
	waiting []workload.ID
}

// inFlight leaves stalled deliveries out, or one broken workload could hold up a cluster for good.
func inFlight(r record.Record) bool { return r.Delivery != nil && !r.Delivery.Stalled }

// acquire reports whether the workload has a place. If not, it is woken when it has.
func (r *rollouts) acquire(id workload.ID) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.measure()
	switch {
	case r.holders[id] || r.hasRoom():
		r.holders[id] = true
	case !slices.Contains(r.waiting, id):
		r.waiting = append(r.waiting, id)
	}
	return r.holders[id]
}

// adopt counts a delivery that is already under way, room or not.
func (r *rollouts) adopt(id workload.ID) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.measure()
	r.holders[id] = true
}

// release gives up the workload's place, or its wait for one.
func (r *rollouts) release(id workload.ID) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.measure()
	delete(r.holders, id)
	r.waiting = slices.DeleteFunc(r.waiting, func(other workload.ID) bool { return other == id })
	for len(r.waiting) > 0 && r.hasRoom() {
		r.holders[r.waiting[0]] = true
		r.wake(r.waiting[0])
		r.waiting = r.waiting[1:]
	}
}

func (r *rollouts) hasRoom() bool { return r.limit == 0 || len(r.holders) < r.limit }

func (r *rollouts) measure() {
	rolloutsInFlight.Set(float64(len(r.holders)))
	rolloutsWaiting.Set(float64(len(r.waiting)))
}
