package model

import (
	"slices"
	"time"
)

// replaceDrifted is Karpenter replacing, one at a time, nodes that are marked or whose user data is not their class's.
func (w *world) replaceDrifted(g *group) {
	drifted := w.drifted(g)
	if len(drifted) == 0 || w.driftHeld {
		return
	}
	drifted = slices.DeleteFunc(drifted, func(m *machine) bool { return m.doNotDisrupt })
	underWay := w.membersOf(g, func(m *machine) bool { return m.retiring || !m.booted() })
	if w.leader != nobody && len(underWay) == 0 && len(drifted) > 0 {
		w.retire(drifted[0])
		w.whenAPIAnswers(time.Second, (*world).awaitReplacement, drifted[0].id)
	}
	w.retryLater(g)
}

func (w *world) drifted(g *group) []*machine {
	return w.membersOf(g, func(m *machine) bool {
		return m.booted() && (m.markedDrifted || string(m.userData.data) != string(g.latest().data))
	})
}

// retire keeps new pods off a node, and launches its replacement.
func (w *world) retire(m *machine) {
	m.retiring, m.node.Disrupted = true, true
	w.nodeChanged(m)
	w.after(w.shape.launch, (*world).resize, m.group)
}

func (w *world) awaitReplacement(id int) {
	m := w.machines[id]
	g := w.groups[m.group]
	if ready := w.membersOf(g, func(other *machine) bool { return other.inService() && other.node.Ready }); len(ready) >= g.desired {
		w.deleteClaim(m)
	} else if m.alive() {
		w.whenAPIAnswers(time.Second, (*world).awaitReplacement, id)
	}
}

func (w *world) deleteClaim(m *machine) {
	if !m.draining && m.alive() {
		m.draining = true
		w.retire(m)
		w.whenAPIAnswers(0, (*world).drainClaim, m.id)
	}
}

func (w *world) drainClaim(id int) {
	m, drained := w.machines[id], true
	for _, id := range slices.Clone(m.pods) {
		if p := w.pods[id]; p.needsEviction() && m.connected {
			drained = false
			if w.budgetAllows(p) {
				w.deletePod(p)
			}
		}
	}
	if drained {
		w.terminate(m)
		w.removeNode(id)
	} else {
		w.whenAPIAnswers(time.Second, (*world).drainClaim, id)
	}
}
