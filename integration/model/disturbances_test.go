package model

import (
	"time"

	"rotator/internal/kops"
)

// disturbedFor is about as long as a rotation takes.
func (s scenario) disturbedFor() time.Duration {
	return time.Minute + time.Duration(3*s.shape.masters+4)*(s.shape.masterBoot+4*time.Second)
}

// disturb lets machines die and groups scale meanwhile. Each disturbance gets a number by which to pick its victim.
func (s scenario) disturb(w *world) {
	d := newDice(s.shape.seed, disturbanceStream)
	w.with(func() {
		for range s.disturbances {
			w.after(d.upTo(s.disturbedFor()), pick(d, loseNode, loseNode, loseMaster, scaleUp, scaleUp, scaleDown, restartPod), d.IntN(1000))
		}
	})
}

// nodeGroup turns any number into one of the node groups, which are the last in the list.
func (w *world) nodeGroup(n int) *group {
	return w.groups[len(w.groups)-1-n%len(w.shape.groups)]
}

func loseNode(w *world, n int) {
	w.loseOneOf(w.membersOf(w.nodeGroup(n), func(m *machine) bool { return !m.warm }), n)
}

func loseMaster(w *world, n int) { w.loseOneOf(w.upWithRole(kops.ControlPlane), n) }

func (w *world) loseOneOf(running []*machine, n int) {
	if len(running) > 0 {
		m := running[n%len(running)]
		w.note("lost", m.String())
		w.terminate(m)
	}
}

func scaleUp(w *world, n int) {
	w.note("scaled up", w.nodeGroup(n).name)
	w.scale(w.nodeGroup(n), 1)
}

// scaleDown leaves a balancer the two targets without which no node behind it can be spared.
func scaleDown(w *world, n int) {
	if g := w.nodeGroup(n); !g.balanced || g.desired > 2 {
		w.note("scaled down", g.name)
		w.scale(g, -1)
	}
}

func restartPod(w *world, n int) {
	const newest = 5
	p := w.pods[len(w.pods)-1-n%min(len(w.pods), newest)]
	if p != nil && p.needsEviction() && w.leader != nobody {
		w.note("restarted", p.Name)
		w.deletePod(p)
	}
}

// note adds what befell the world to its story.
func (w *world) note(verb, subject string) {
	w.history = append(w.history, entry{call: call{service: "the world", verb: verb, subject: subject}, at: time.Now()})
}
