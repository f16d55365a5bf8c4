package controller

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"rotator/internal/reload"
	"rotator/internal/reload/workload"
)

const (
	// maxPostponement bounds how long a stream of edits can put a delivery off, beyond the debounce.
	maxPostponement = 10 * time.Second
	// deletionGrace lets an optional object be deleted and made again with no restart.
	deletionGrace = 10 * time.Second
)

// memory is what the leader knows of a workload beyond its record. Losing it
// costs a repeated warning or a longer debounce, and nothing else.
type memory struct {
	uid         types.UID
	patchedFrom string // the resource version that the last patch replaced
	record      string // the last one written
	restores    int    // how often in a row that record had to be put back
	warned      []note

	fingerprint             string // of the changes that are gathering; empty if none are
	firstChange, lastChange time.Time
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
func (m *memory) endDebounce() { m.fingerprint = "" }

// memories hands each workload's memory to the one worker that has the workload.
type memories struct {
	mutex sync.Mutex
	all   map[workload.ID]*memory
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
}
