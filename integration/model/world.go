// Package model is a simulated cluster behind the edges of a rotation: S3, EC2,
// kOps, Kubernetes and STS, in memory and on the virtual time of testing/synctest.
//
// The world knows which key every machine and pod presents and which it trusts,
// and judges a run by that alone. It is plain data, so a copy taken at a write
// is exactly what a run killed there leaves behind.
//
// A shape builds a world. A process is one run of rotator in it, and every call that it
// makes goes through process.do. The judge methods record violations: those in judge.go
// while it runs, and those in outcome.go at the end. Tests start from simulate.
package model

import (
	"container/heap"
	"maps"
	"slices"
	"sync"
	"time"

	"rotator/internal/kube"
)

// epoch is where every synctest bubble's clock starts.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

type world struct {
	state

	mu        sync.Mutex
	timer     *time.Timer
	wakeAt    time.Time
	closed    bool
	processes []*process
	// observe, if set, is called with the world locked, before and after each outside write.
	observe func(c call, after bool)
}

// state is all that outlives a crash.
type state struct {
	shape shape
	rules rules

	events  agenda
	changes int // counts events and writes, so two equal counts mean one state

	objects        map[string]*object
	keysMade       [credentialCount]int
	encryptionKeys []string // by bit
	secretValues   []string // every static token and encryption key so far
	pendingEdit    bool     // someone edited the spec and has not applied it
	jwks, stsCache keys     // as published, and as STS last fetched it

	groups   []*group
	machines []*machine // by ID, the dead included

	masters     []int // the machines whose API server answers
	leader      int
	staleLeader *credentials // a leader that no master accounts for
	nextServer  int          // the balancer's round robin
	rootCAs     [len(namespaces)]keys
	aggregation aggregation
	encrypted   keys // the encryption keys under which etcd holds objects
	secrets     []tokenSecret
	copies      []kube.Value
	workloads   []*workload
	pods        []*pod // by ID, nil once gone
	unscheduled []int
	driftHeld   bool
	patch       kubeletPatch
	sickness    sickness

	started     int // how many processes there have been
	leaseHolder int // the last of them to write the checkpoint
	violations  []string
	history     []entry
}

// nobody stands for the ID of no machine, group or process.
const nobody = -1

// event is something that the world does later. It holds no pointer into the
// world, so it is valid in a copy too.
type event struct {
	at      time.Time
	order   int
	do      func(w *world, subject int)
	subject int
}

// agenda is a heap of events: the earliest first, and then in the order of their adding.
type agenda struct {
	heap  []event
	added int
}

func (a *agenda) Len() int      { return len(a.heap) }
func (a *agenda) Swap(i, j int) { a.heap[i], a.heap[j] = a.heap[j], a.heap[i] }
func (a *agenda) Push(e any)    { a.heap = append(a.heap, e.(event)) }

func (a *agenda) Less(i, j int) bool {
	order := a.heap[i].at.Compare(a.heap[j].at)
	return order < 0 || order == 0 && a.heap[i].order < a.heap[j].order
}

func (a *agenda) Pop() any {
	last := a.heap[len(a.heap)-1]
	a.heap = a.heap[:len(a.heap)-1]
	return last
}

// after has something done later. The subject is its argument, mostly an ID.
func (w *world) after(delay time.Duration, do func(*world, int), subject int) {
	w.events.added++
	heap.Push(&w.events, event{time.Now().Add(delay), w.events.added, do, subject})
}

// with runs change on a world in which everything due has happened.
func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp()
	change()
	w.setAlarm()
}

// setAlarm makes the next event happen on time even if no one is looking.
func (w *world) setAlarm() {
	if w.closed || w.events.Len() == 0 {
		return
	}
	next := w.events.heap[0].at
	if next.Equal(w.wakeAt) && time.Now().Before(next) {
		return
	}
	w.wakeAt = next
	if w.timer == nil {
		w.timer = time.AfterFunc(time.Until(w.wakeAt), func() { w.with(func() {}) })
	} else {
		w.timer.Reset(time.Until(w.wakeAt))
	}
}

func (w *world) catchUp() {
	for now := time.Now(); !w.closed && w.events.Len() > 0 && !w.events.heap[0].at.After(now); {
		next := heap.Pop(&w.events).(event)
		w.changes++
		next.do(w, next.subject)
	}
}

func (w *world) close() {
	w.with(func() {
		w.closed = true
		if w.timer != nil {
			w.timer.Stop()
		}
	})
}

// snapshot is a world at one moment, with no run in it.
type snapshot struct {
	state state
	at    time.Time
}

func (w *world) snapshot() snapshot { return snapshot{w.clone(), time.Now()} }

// restore brings a copy to life in a bubble whose clock has not passed it.
func (s snapshot) restore() *world {
	time.Sleep(time.Until(s.at))
	w := &world{state: s.state.clone()}
	w.with(func() {})
	return w
}

func (s *state) clone() state {
	c := *s
	c.events.heap = slices.Clone(s.events.heap)
	c.objects = maps.Clone(s.objects)
	c.masters, c.unscheduled = slices.Clone(s.masters), slices.Clone(s.unscheduled)
	c.secrets, c.copies = slices.Clone(s.secrets), slices.Clone(s.copies)
	c.groups = cloneEach(s.groups, func(g *group) { g.versions, g.members = slices.Clip(g.versions), slices.Clone(g.members) })
	c.machines = cloneEach(s.machines, func(m *machine) { m.pods = slices.Clone(m.pods) })
	c.workloads = cloneEach(s.workloads, func(l *workload) { l.pods = slices.Clone(l.pods) })
	c.pods = cloneEach(s.pods, func(*pod) {})
	// These only grow, so they can be shared until the next append.
	c.encryptionKeys, c.secretValues = slices.Clip(s.encryptionKeys), slices.Clip(s.secretValues)
	c.violations, c.history = slices.Clip(s.violations), slices.Clip(s.history)
	return c
}

func cloneEach[T any](items []*T, deepen func(*T)) []*T {
	clones := make([]*T, len(items))
	for i, item := range items {
		if item != nil {
			clone := *item
			deepen(&clone)
			clones[i] = &clone
		}
	}
	return clones
}

// chance is a number below n that depends on the seed and the subject alone,
// not on the order in which goroutines happen to ask.
func (w *world) chance(subject, n int) int {
	// The multipliers are SplitMix64's.
	x := w.shape.seed*0x9e3779b97f4a7c15 + uint64(subject+1)*0xbf58476d1ce4e5b9
	x = (x ^ x>>30) * 0x94d049bb133111eb
	return int((x ^ x>>31) % uint64(n))
}

func without(ids []int, id int) []int {
	if i := slices.Index(ids, id); i >= 0 {
		return slices.Delete(ids, i, i+1)
	}
	return ids
}

// one is 1 if the condition holds, and otherwise 0.
func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
