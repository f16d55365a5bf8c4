package schedule

import (
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
)

// heldAfter tells a disruption budget that is closed from one that waits for a pod to start.
const heldAfter = time.Minute

// Held returns, by name, the Nodes that should go last: those under a closed disruption budget,
// which the caller lists, and those with a Job or a pod that should not be evicted.
func Held(p *Picture, byBudgets []string) map[string]bool {
	held := map[string]bool{}
	for _, name := range byBudgets {
		held[name] = true
	}
	for _, pod := range p.Cluster.Pods() {
		if !pod.GoesWithMachine() && (pod.Pinned || p.mustFinish(pod) || p.Judge.MayDrain(pod) != nil) {
			held[pod.Node] = true
		}
	}
	return held
}

// stuck reports whether evictions have been refused for long, with no pod leaving.
func (d *Drain) stuck(now time.Time) bool {
	return !d.empty && !d.refusedSince.IsZero() && now.Sub(d.refusedSince) >= heldAfter
}

// stalled reports whether a drain cannot be expected to end soon, for whatever reason.
// Once no new drain is permitted such a one is given up, and the others are finished.
func (d *Drain) stalled(now time.Time) bool {
	return d.resting || d.setAside || d.held && now.Sub(d.movedAt) >= heldAfter
}

// windingDown renews the roll's patience while it may yet give up a drain, so that a stop is not reported as a failure.
func windingDown(drains []*Drain, permitted Permit) bool {
	return !permitted.Go() && slices.ContainsFunc(drains, func(d *Drain) bool { return d.held })
}

// Aside is the action that uncordons a stuck node. With no Node there is only the Note to tell.
type Aside struct {
	Uncordon
	Note string

	rests *Drain
}

// Done notes that the write succeeded.
func (a Aside) Done() {
	if d := a.rests; d != nil {
		d.resting, d.rested, d.cordoned, d.excludedAt = true, true, false, time.Time{}
	}
}

// Asides uncordons the nodes whose drains are stuck. While the group has others that are free to go, the drain
// is set aside: the node counts as capacity again, which lets one of those drain within the same budget.
// Otherwise the drain rests until its eviction would be allowed. It does that only once, or a workload
// with no other room would be moved off and onto the node for ever.
func (r *Round) Asides() (asides []Aside, freed bool) {
	for _, d := range r.drains {
		if !d.setAside && !d.stuck(r.Now) {
			continue
		}
		node, _ := r.Cluster.NodeOf(d.Machine.ID)
		switch {
		case d.setAside && node.Mark != kube.Retiring:
			// Only now is the drain dropped: a node that still looked Retiring would be drained again at once.
			delete(r.draining, d.Machine.ID)
			freed = true
		case d.setAside:
			asides = append(asides, Aside{Uncordon: Uncordon{Node: node.Name}})
		case r.holdsUpOthers(d, node):
			d.setAside = true
			asides = append(asides, Aside{Uncordon: Uncordon{Node: node.Name}, Note: fmt.Sprintf("leaving %s for last, after waiting for %s", d.Machine.ID, d.waitingFor)})
		case !d.rested && node.Ready && !d.byJudge:
			note := fmt.Sprintf("uncordoned %s for now, after waiting for %s", d.Machine.ID, d.waitingFor)
			asides = append(asides, Aside{Uncordon: Uncordon{Node: node.Name, StaysRetiring: true}, Note: note, rests: d})
		}
	}
	return asides, freed
}

func (r *Round) holdsUpOthers(d *Drain, node kube.Node) bool {
	return r.held[node.Name] && node.Ready && !r.lostTraffic(&d.Machine) && slices.ContainsFunc(r.pools, func(g *pool) bool {
		return g.Name == d.Machine.Group && g.hasFreeNode() && r.spare.allows(g, g.due[0].ID)
	})
}

// Probe returns the pod for which a resting drain waits, if it is time to ask whether that could be evicted.
func (d *Drain) Probe(now time.Time) (kube.Pod, bool) {
	if !d.resting || now.Before(d.askAt) {
		return kube.Pod{}, false
	}
	d.askAt = now.Add(slowestEvictionRetry)
	return d.refused, true
}

// Wake takes up a resting drain.
func (d *Drain) Wake(now time.Time) { d.resting, d.refusedSince, d.movedAt = false, time.Time{}, now }
