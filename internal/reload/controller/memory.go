package controller

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/consumers"
	"rotator/internal/reload"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/workload"
)

const (
	// maxPostponement bounds how long a stream of edits can put a delivery off, beyond the debounce.
	maxPostponement = 10 * time.Second
	// deletionGrace lets an optional object be deleted and made again with no restart.
	deletionGrace = 10 * time.Second

	firstPause, maxPause = 50 * time.Millisecond, 30 * time.Second // after a failure
)

// memory is what the leader knows of a workload beyond its record. Unless the record
// cannot be written, losing it costs a repeated warning, a longer wait or a second rollout.
type memory struct {
	uid         types.UID
	patchedFrom string // the resource version that the last patch replaced
	record      string // the last one written
	restores    int    // how often in a row that record had to be put back
	warned      []note
	warnedAt    time.Time
	unrecorded  map[consumers.Ref]*digest.Object
	ran         string // the last Job that was made for it
	ride        *reload.Ride
	noRide      rideKey // what was last found unable to ride

	pause   time.Duration
	retryAt time.Time

	unmatchedSince time.Time // since when an annotation has named what is not there
	unfitSince     time.Time // since when it has waited for a better canary

	fingerprint             string // of the changes that are gathering; empty if none are
	firstChange, lastChange time.Time
}

// backOff keeps its own count. The queue's starts anew whenever a workload waits for a place
// under the cap, so more refused workloads than places would take turns without a pause.
func (m *memory) backOff(now time.Time) {
	m.pause = min(max(2*m.pause, firstPause), maxPause)
	m.retryAt = now.Add(m.pause)
}

// keepFirstSight holds on to what the workload was first seen with, or a change
// made while its record is refused would be taken for the baseline.
func (m *memory) keepFirstSight(plan *reload.Plan) {
	earlier := m.unrecorded
	m.unrecorded = map[consumers.Ref]*digest.Object{}
	for _, input := range plan.Inputs {
		object, seen := earlier[input.Object()]
		if !seen || object == nil && input.Recorded == "" {
			object = plan.Objects.Get(input.Object())
		}
		m.unrecorded[input.Object()] = object
	}
}

// debounce returns how much longer the plan's changes should gather.
func (m *memory) debounce(plan *reload.Plan) time.Duration {
	if m.fingerprint == "" {
		m.firstChange = plan.Now
	}
	if m.fingerprint != plan.Fingerprint {
		m.fingerprint, m.lastChange = plan.Fingerprint, plan.Now
	}
	period := plan.Policy.Debounce
	if slices.ContainsFunc(plan.Changed, func(input reload.Input) bool { return plan.Objects.Get(input.Object()) == nil }) {
		period = max(period, deletionGrace)
	}
	untilQuiet := m.lastChange.Add(period).Sub(plan.Now)
	untilLimit := m.firstChange.Add(period + maxPostponement).Sub(plan.Now)
	return max(0, min(untilQuiet, untilLimit))
}

// endDebounce lets the next change begin a wait of its own.
func (m *memory) endDebounce() { m.fingerprint, m.ride, m.unfitSince = "", nil, time.Time{} }

// memories hands each workload's memory to the one worker that has the workload.
type memories struct {
	mutex sync.Mutex
	all   map[workload.ID]*memory
	edits map[workload.ID]reload.Edit // the informers note these, since a worker may see several as one
}

func (m *memories) of(w workload.Workload) *memory {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if known := m.all[w.ID]; known == nil || known.uid != w.Object.GetUID() {
		m.all[w.ID] = &memory{uid: w.Object.GetUID()}
	}
	return m.all[w.ID]
}

func (m *memories) forget(id workload.ID) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.all, id)
	delete(m.edits, id)
}

// noteEdit keeps the first word of an edit, unless a later one has its version.
func (m *memories) noteEdit(id workload.ID, edit reload.Edit) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if edit.Version != "" || edit.Manifest != m.edits[id].Manifest {
		m.edits[id] = edit
	}
}

func (m *memories) lastEdit(id workload.ID) reload.Edit {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.edits[id]
}
