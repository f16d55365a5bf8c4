package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/wait"
)

// heldAfter tells a disruption budget that is closed from one that waits for a pod to start.
const heldAfter = time.Minute

// givingBackLimit bounds the writes of a roll that has stopped.
const givingBackLimit = 5 * time.Second

// findHeld learns which nodes a disruption budget, a Job or a pod not to be evicted holds, so that they go last.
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
	judge := r.Rotation.Judge()
	for _, pod := range r.Kube.Pods() {
		if !pod.GoesWithMachine() && (pod.Pinned || r.mustFinish(pod) || judge.MayDrain(pod) != nil) {
			held[pod.Node] = true
		}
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
			if err := n.restIfStuck(ctx, d); err != nil {
				return err
			}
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
	return n.held[node.Name] && node.Ready && !n.lostTraffic(d) && slices.ContainsFunc(pools, func(p *pool) bool {
		return p.Name == d.machine.Group && len(p.due) > 0 && !p.due[0].held && spare.allows(p, p.due[0].ID)
	})
}

// lostTraffic reports whether a machine was deregistered where it stood. It has to go, even after a rollback.
func (r *Roller) lostTraffic(d *drain) bool {
	return !d.machine.Detached && len(r.balancersOf(d.machine)) > 0
}

// restIfStuck uncordons a stuck node while its drain goes on asking. It does so once,
// or a workload with no other room would be moved off and onto it for ever.
func (r *Roller) restIfStuck(ctx context.Context, d *drain) error {
	node, _ := r.Kube.NodeOf(d.machine.ID)
	if d.rested || !d.stuck() || !node.Ready || d.byJudge {
		return nil
	}
	if err := r.Kube.RetireNode(ctx, node.Name, kube.Restriction{}); err != nil {
		return err
	}
	r.Progress.Info(fmt.Sprintf("uncordoned %s for now, after waiting for %s", d.machine.ID, d.waitingFor))
	d.resting, d.rested, d.cordoned, d.excludedAt = true, true, false, time.Time{}
	return nil
}

// wake takes up a resting drain once the eviction that was refused would be allowed.
func (r *Roller) wake(ctx context.Context, d *drain) {
	if time.Now().Before(d.askAt) {
		return
	}
	d.askAt = time.Now().Add(slowestEvictionRetry)
	if r.Kube.CanEvict(ctx, d.refused) == nil {
		d.resting, d.refusedSince = false, time.Time{}
	}
}

// giveBack puts into service again the nodes that a roll was draining when it stopped. A signal leaves no time for that.
func (r *Roller) giveBack(ctx context.Context, stop error, drains []*drain) {
	if !slices.Contains([]fault.Kind{fault.Failed, fault.Refused, fault.Paused}, fault.KindOf(stop)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), givingBackLimit)
	defer cancel()
	err := wait.Each(ctx, drains, func(d *drain) error {
		node, joined := r.Kube.NodeOf(d.machine.ID)
		switch {
		case !joined || !d.cordoned && !d.resting:
			return nil
		case r.lostTraffic(d):
			return r.Kube.RetireNode(ctx, node.Name, kube.Restriction{})
		}
		return r.Kube.ReinstateNode(ctx, node.Name)
	})
	if err != nil {
		r.Progress.Warn(fmt.Sprintf("a node may stay cordoned until the next run: %v", err))
	}
}
