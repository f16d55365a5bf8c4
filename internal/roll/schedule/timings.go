package schedule

import (
	"time"

	"rotator/internal/permit"
)

// usualDrain stands for a drain until one has been seen.
const usualDrain = 45 * time.Second

// Timings says how long disruptions are expected to take. The rolls of one run share it, one after the other.
type Timings struct {
	// Boot stands for a boot until one has been seen.
	Boot time.Duration

	masterBoots, masterDrains, nodeBoots, nodeDrains, claims permit.Recent
}

// MasterBoot is the time from a master's termination until its replacement is healthy.
func (t *Timings) MasterBoot() time.Duration { return t.masterBoots.Or(t.Boot) }

// NodeBoot is the time from a node's detach or termination until its replacement works.
func (t *Timings) NodeBoot() time.Duration { return t.nodeBoots.Or(t.Boot) }

// MasterDrain is the time from a master's cordon until its termination.
func (t *Timings) MasterDrain() time.Duration { return t.masterDrains.Or(min(usualDrain, t.Boot)) }

// NodeDrain is the time from a node's cordon until its termination.
func (t *Timings) NodeDrain() time.Duration { return t.nodeDrains.Or(min(usualDrain, t.Boot)) }

// UsualMaster is how long a master's boot and drain have mostly taken, or zero.
func (t *Timings) UsualMaster() (boot, drain time.Duration) {
	return t.masterBoots.Usual(), t.masterDrains.Usual()
}

// UsualNode is the same for a node.
func (t *Timings) UsualNode() (boot, drain time.Duration) {
	return t.nodeBoots.Usual(), t.nodeDrains.Usual()
}

// Of returns a disruption of machines with the time that it should take.
func (t *Timings) Of(kind permit.Kind) permit.Disruption {
	takes := t.NodeBoot() + t.NodeDrain()
	switch kind {
	case permit.ReplaceMaster:
		takes = t.MasterDrain() + t.MasterBoot()
	case permit.DrainNode:
		takes = t.NodeDrain()
	case permit.ReplaceNodeClaim:
		takes = t.claims.Or(takes)
	}
	return permit.Disruption{Kind: kind, Takes: takes}
}

// noteDrain leaves out a drain that a Job or a closed budget held up, which says nothing of the next.
func noteDrain(drains *permit.Recent, d *Drain, now time.Time) {
	if d.cordoned && !d.rested && d.jobsSince.IsZero() {
		drains.Add(now.Sub(d.beganAt))
	}
}

// bootWatch times the boots of nodes by the roll's own clock, which the cloud's launch times are not on.
type bootWatch struct {
	orderedAt map[string][]time.Time // by group: when it was made to launch a node, the earliest first
	booting   map[string]bool        // by instance
}

func newBootWatch() bootWatch {
	return bootWatch{orderedAt: map[string][]time.Time{}, booting: map[string]bool{}}
}

func (w bootWatch) ordered(group string, now time.Time) {
	w.orderedAt[group] = append(w.orderedAt[group], now)
}

// see takes in a new node, and times its boot when it first works.
func (w bootWatch) see(machine *Machine, works bool, now time.Time, boots *permit.Recent) {
	switch orders := w.orderedAt[machine.Group]; {
	case len(orders) == 0:
	case !works:
		w.booting[machine.ID] = true
	case w.booting[machine.ID]:
		delete(w.booting, machine.ID)
		boots.Add(now.Sub(orders[0]))
		w.orderedAt[machine.Group] = orders[1:]
	}
}

// forget drops the orders of a group that has all its nodes, so that one which was never filled is not taken for a slow boot.
func (w bootWatch) forget(group string) { delete(w.orderedAt, group) }
