package schedule

import (
	"slices"
	"time"
)

// Detach is the action that takes nodes out of their group, so that it launches their replacements.
type Detach struct {
	Group Group
	IDs   []string
}

// Detached notes that the write succeeded.
func (n *Nodes) Detached(detach Detach, now time.Time) {
	for range detach.IDs {
		n.boots.ordered(detach.Group.Name, now)
	}
}

// surge detaches as many nodes as there are free slots.
func (r *Round) surge(allowed int) []Detach {
	free := allowed
	for _, g := range r.pools {
		if !g.left { // nothing would ever free the slots of those
			free -= g.detached
		}
		if g.starved {
			free += min(g.detached, g.Desired-g.attached) // those are not running, so they cost nothing
		}
	}
	chosen := map[*pool][]string{}
	r.balancersForbidSurge = false
	for slots := free + min(r.slotsGivenBack(), allowed); slots > 0; slots, free = slots-1, free-1 {
		g, i := r.nextToDetach()
		if g == nil || g.due[i].held && free <= 0 { // a slot that one held node gave back is not for another
			break
		}
		r.spare.take(g, g.due[i].ID)
		g.due[i].detached, g.detached, g.attached = true, g.detached+1, g.attached-1
		chosen[g] = append(chosen[g], g.due[i].ID)
	}
	var detaches []Detach
	for _, g := range r.pools {
		if len(chosen[g]) > 0 {
			detaches, r.balancersForbidSurge = append(detaches, Detach{g.Group, chosen[g]}), false
		}
	}
	return detaches
}

// slotsGivenBack counts the detached nodes that a closed disruption budget keeps, and whose slots other groups may use.
// While its own group has nodes that are free to go, such a node's slot serves those instead: see Asides.
func (r *Round) slotsGivenBack() int {
	stuck := map[string]int{} // by group
	for _, d := range r.drains {
		if d.stuck(r.Now) && !d.byJudge && !d.setAside {
			if node, _ := r.Cluster.NodeOf(d.Machine.ID); r.held[node.Name] {
				stuck[d.Machine.Group]++
			}
		}
	}
	slots := 0
	for _, g := range r.pools {
		if !g.hasFreeNode() && !g.starved {
			slots += min(stuck[g.Name], g.detached)
		}
	}
	return slots
}

// nextToDetach picks from the group with the most left to do for each slot it has, so that all end together.
func (r *Round) nextToDetach() (best *pool, position int) {
	var bestNeed float64
	for _, g := range r.pools {
		if g.starved || g.ByHand() || g.detached >= g.maxSurge() {
			continue
		}
		i := slices.IndexFunc(g.due, func(c candidate) bool { return !c.detached })
		if i < 0 {
			continue
		}
		if !r.spare.allows(g, g.due[i].ID) {
			r.balancersForbidSurge = r.balancersForbidSurge || g.detached == 0
			continue
		}
		need := float64(len(g.due)) / float64(g.detached+1)
		if g.due[i].held {
			need = -1 / need // after every group with a free node, and in the same order
		}
		if best == nil || need > bestNeed {
			best, position, bestNeed = g, i, need
		}
	}
	return best, position
}
