package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
)

// heldAfter tells a disruption budget that is closed from one that waits for a pod to start.
const heldAfter = time.Minute

// findHeld learns which nodes a disruption budget holds, so that they go last.
// It asks at the start, and again only while a drain is stuck.
func (n *nodeRoll) findHeld(ctx context.Context) error {
	if n.held != nil && (time.Since(n.heldReadAt) < heldAfter || !slices.ContainsFunc(n.drains, (*drain).stuck)) {
		return nil
	}
	held, err := n.heldNodes(ctx)
	if err != nil {
		return err
	}
	n.held, n.heldReadAt = held, time.Now()
	return nil
}

func (r *Roller) heldNodes(ctx context.Context) (map[string]bool, error) {
	names, err := r.Kube.HeldNodes(ctx)
	held := map[string]bool{}
	for _, name := range names {
		held[name] = true
	}
	return held, err
}

func (d *drain) stuck() bool {
	return !d.empty && !d.refusedSince.IsZero() && time.Since(d.refusedSince) >= heldAfter
}

// setAsideHeld puts a stuck node back in service while its group has others that
// are free to go. Its capacity then lets one of them drain, within the same budget.
func (n *nodeRoll) setAsideHeld(ctx context.Context, pools []*pool, spare spareTargets) error {
	for _, d := range n.drains {
		if !d.setAside && !n.holdsUpOthers(d, pools, spare) {
			continue
		}
		if !d.setAside {
			n.Progress.Info(fmt.Sprintf("leaving %s for last, after waiting for %s", d.machine.ID, d.waitingFor))
			d.setAside = true
		}
		// The drain is kept until the cache shows the change, or the next look would take it up again.
		node, _ := n.Kube.NodeOf(d.machine.ID)
		if node.Mark != kube.Retiring {
			delete(n.draining, d.machine.ID)
			n.busy = true
		} else if err := n.Kube.ReinstateNode(ctx, node.Name); err != nil {
			return err
		}
	}
	return nil
}

func (n *nodeRoll) holdsUpOthers(d *drain, pools []*pool, spare spareTargets) bool {
	if !d.stuck() {
		return false
	}
	node, _ := n.Kube.NodeOf(d.machine.ID)
	// A node that was deregistered where it stood would not get its traffic back.
	lostTraffic := !d.machine.Detached && len(n.balancersOf(d.machine)) > 0
	return n.held[node.Name] && node.Ready && !lostTraffic && slices.ContainsFunc(pools, func(p *pool) bool {
		return p.Name == d.machine.Group && len(p.due) > 0 && !p.due[0].held && spare.allows(p, p.due[0].ID)
	})
}
