package controller

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"rotator/internal/consumers"
	"rotator/internal/reload/digest"
	"rotator/internal/reload/policy"
	"rotator/internal/reload/record"
	"rotator/internal/reload/workload"
)

// proofLife bounds what is kept. A workload that asks later is a canary itself.
const proofLife = 24 * time.Hour

// canaries lets one workload at a time try a value that none has become ready with.
// The trials mirror the workloads' records. The proofs are only in memory: losing them costs another trial.
type canaries struct {
	wake func(workload.ID)

	mutex   sync.Mutex
	trials  map[workload.ID]trial
	proofs  map[consumers.Ref]proof
	waiting map[workload.ID]bool // true if its canary has failed
}

type trial struct {
	canary workload.ID
	id     string
	of     []consumers.Ref // with their namespaces
	failed bool
}

// value is an input, with its namespace, and the object that it now reads.
type value struct {
	policy.Input
	object *digest.Object
}

type proof struct {
	policy.Input
	sum string // it never leaves the process, so it needs no key
	at  time.Time
}

func newCanaries() *canaries {
	return &canaries{trials: map[workload.ID]trial{}, proofs: map[consumers.Ref]proof{}, waiting: map[workload.ID]bool{}}
}

func inNamespace(ref consumers.Ref, own string) consumers.Ref {
	ref.Namespace = cmp.Or(ref.Namespace, own)
	return ref
}

// trialOf counts a canary as failed if its rollout has stalled, or was taken back before it ended.
func trialOf(id workload.ID, canary record.Canary, delivery *record.Delivery) trial {
	t := trial{canary: id, id: canary.ID, failed: delivery == nil || delivery.Stalled}
	for _, input := range canary.Of {
		t.of = append(t.of, inNamespace(policy.RefOf(input), id.Namespace))
	}
	return t
}

// ask returns the trial that the workload must wait for, or else the values that nobody has
// proved. If it volunteers, it is their canary from now on.
func (c *canaries) ask(id workload.ID, values []value, volunteers bool) (awaited *trial, unproved []value) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	defer c.measure()
	own := c.trials[id]
	unproved = slices.DeleteFunc(slices.Clone(values), c.isProved)
	for _, other := range c.trials {
		blocks := slices.ContainsFunc(unproved, func(v value) bool {
			return slices.ContainsFunc(other.of, v.Overlaps) && !slices.ContainsFunc(own.of, v.Overlaps)
		})
		// Always the same one of several, so that the Event does not change with each look.
		if blocks && (awaited == nil || other.canary.String() < awaited.canary.String()) {
			awaited = &other
		}
	}
	if awaited != nil {
		c.waiting[id] = awaited.failed
		return awaited, nil
	}
	if len(unproved) > 0 && (volunteers || len(own.of) > 0) {
		claimed := trial{canary: id, of: slices.Clone(own.of)}
		for _, v := range unproved {
			claimed.of = append(claimed.of, v.Ref)
		}
		c.trials[id] = claimed
	}
	return nil, unproved
}

// isProved takes a proof of the whole object for one of a key, but not the other way round.
func (c *canaries) isProved(v value) bool {
	return slices.ContainsFunc([]consumers.Ref{v.Ref, v.Object()}, func(ref consumers.Ref) bool {
		p, found := c.proofs[ref]
		leftOut := slices.ContainsFunc(p.Except, func(key string) bool {
			return key == v.Key || v.Key == "" && !slices.Contains(v.Except, key)
		})
		return found && !leftOut && p.sum == p.Digest(digest.Key{}, v.object)
	})
}

func (c *canaries) prove(values []value, now time.Time) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.proofs, func(_ consumers.Ref, p proof) bool { return now.Sub(p.at) > proofLife })
	for _, v := range values {
		c.proofs[v.Ref] = proof{v.Input, v.Digest(digest.Key{}, v.object), now}
	}
	c.wakeAll()
}

// set replaces the workload's trial. One of nothing ends it.
func (c *canaries) set(id workload.ID, now trial) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	before, had := c.trials[id]
	if len(now.of) > 0 {
		c.trials[id] = now
	} else {
		delete(c.trials, id)
	}
	if had && (before.failed != now.failed || before.id != now.id || !slices.Equal(before.of, now.of)) {
		c.wakeAll()
	}
}

func (c *canaries) stopWaiting(id workload.ID) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if _, waits := c.waiting[id]; waits {
		delete(c.waiting, id)
		c.measure()
	}
}

func (c *canaries) forget(id workload.ID) {
	c.stopWaiting(id)
	c.set(id, trial{})
}

func (c *canaries) wakeAll() {
	for id := range c.waiting {
		c.wake(id)
	}
}

func (c *canaries) measure() {
	held := 0
	for _, failed := range c.waiting {
		if failed {
			held++
		}
	}
	canaryHeld.Set(float64(held))
	canaryWaiting.Set(float64(len(c.waiting) - held))
}
