package model

import (
	"slices"
	"time"
)

// replaceDrifted is Karpenter replacing, one at a time, nodes whose user data is not their class's.
func (w *world) replaceDrifted(g *group) {
	drifted := w.drifted(g)
	if len(drifted) == 0 || w.driftHeld {
		return
	}
	underWay := w.membersOf(g, func(m *machine) bool { return m.retiring || !m.booted() })
	if w.leader != nobody && len(underWay) == 0 {
		w.deleteClaim(drifted[0])
	}
	w.retryLater(g)
}

func (w *world) drifted(g *group) []*machine {
	return w.membersOf(g, func(m *machine) bool { return m.booted() && string(m.userData.data) != string(g.latest().data) })
}

func (w *world) deleteClaim(m *machine) {
	if !m.retiring && m.alive() {
		m.retiring = true
		w.after(w.shape.launch, (*world).resize, m.group)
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
