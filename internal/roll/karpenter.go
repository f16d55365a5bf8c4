package roll

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
)

const karpenterHint = "read the events of their NodeClaims, or pass --max-unavailable 1 to delete them whatever their NodePool's budgets say"

// claimRoll has Karpenter replace its stale nodes.
type claimRoll struct {
	*Roller
	askedAt map[string]time.Time // by instance, until it is gone
	// servingBefore is how many pods the workloads of deleted NodeClaims had ready.
	servingBefore map[kube.Workload]int
	total         int
	left          int
}

// NodeClaims marks stale NodeClaims as drifted, so that Karpenter launches their replacements
// before it drains them. Where nodes may be unavailable it deletes them, which no budget delays.
func (r *Roller) NodeClaims(ctx context.Context) error {
	c := &claimRoll{Roller: r, askedAt: map[string]time.Time{}, servingBefore: map[kube.Workload]int{}}
	return r.until(ctx, c.look)
}

func (c *claimRoll) look(ctx context.Context) (wait.State, error) {
	if reaped, err := c.reap(ctx); reaped || err != nil {
		return lookAgain, err
	}
	due := c.machines(func(machine Machine) bool { return machine.Group == "" && c.mustGo(machine) })
	c.advanced = len(due) < c.left
	c.total, c.left = max(c.total, len(due)), len(due)
	if c.total == 0 {
		return wait.State{}, nil
	}
	c.Progress.Count("Karpenter nodes", c.total-len(due), c.total)
	dueIDs := idsOf(due)
	maps.DeleteFunc(c.askedAt, func(id string, _ time.Time) bool { return !slices.Contains(dueIDs, id) })
	unasked := slices.DeleteFunc(due, func(machine Machine) bool { return !c.askedAt[machine.ID].IsZero() })

	if workload, recovering := c.recovering(); recovering && len(c.askedAt) == 0 {
		return wait.State{For: fmt.Sprintf("%s %s to be ready again", workload.Kind, workload.Ref), Hint: "read Karpenter's log"}, nil
	}
	if batch := unasked[:min(len(unasked), c.room())]; len(batch) > 0 {
		if state, pausing := c.nodePause(); pausing {
			return state, nil
		}
		if err := c.ask(ctx, batch); err != nil {
			return wait.State{}, err
		}
	}
	if len(c.askedAt) == 0 {
		return wait.State{}, nil
	}
	return wait.State{For: "Karpenter to replace " + words.Some(slices.Sorted(maps.Keys(c.askedAt))), Hint: karpenterHint}, nil
}

func (c *claimRoll) deletes() bool { return Unavailable(c.Pace.MaxUnavailable, c.total) > 0 }

// room is how many more nodes Karpenter may be asked for now.
func (c *claimRoll) room() int {
	if c.deletes() {
		// Karpenter launches only for pods that are pending, so each batch waits for the last.
		if len(c.askedAt) > 0 {
			return 0
		}
		return Unavailable(c.Pace.MaxUnavailable, c.total)
	}
	slots := max(1, Surge(c.Pace.MaxSurge, c.total))
	if canary := c.left == c.total; canary || c.Pace.NodeInterval > 0 {
		slots = 1
	}
	for _, at := range c.askedAt {
		// Karpenter launches nothing for a node that a budget holds, so such a one gives up its slot.
		if time.Since(at) < slowestBoot {
			slots--
		}
	}
	return max(slots, 0)
}

// recovering finds a workload that has yet to get back what the last deletions took.
func (c *claimRoll) recovering() (kube.Workload, bool) {
	for workload, before := range c.servingBefore {
		if pods := c.Kube.PodsOf(workload); kube.CountServing(pods) < min(before, len(pods)) {
			return workload, true
		}
	}
	return kube.Workload{}, false
}

func (c *claimRoll) ask(ctx context.Context, batch []Machine) error {
	if err := c.guard(ctx); err != nil {
		return err
	}
	if err := c.ending(ctx, batch); err != nil {
		return err
	}
	clear(c.servingBefore)
	for _, machine := range batch {
		if err := c.askFor(ctx, machine); err != nil {
			return err
		}
		c.askedAt[machine.ID] = time.Now()
	}
	return nil
}

func (c *claimRoll) askFor(ctx context.Context, machine Machine) error {
	node, joined := c.Kube.NodeOf(machine.ID)
	if !joined {
		return c.terminate(ctx, []Machine{machine})
	}
	request, done := c.Kube.DriftNodeClaim, "marked as drifted"
	if c.deletes() {
		request, done = c.Kube.DeleteNodeClaim, "deleted"
		c.noteServing(node)
	}
	if err := request(ctx, node.Name); err != nil {
		return err
	}
	c.Rotation.Ended([]Machine{machine})
	c.replaced++
	c.Progress.Info(fmt.Sprintf("%s the NodeClaim of %s", done, describe(machine)))
	return nil
}

func (c *claimRoll) noteServing(node kube.Node) {
	for _, pod := range c.Kube.PodsOn(node.Name) {
		if _, known := c.servingBefore[pod.Workload]; !known && !GoesWithMachine(pod) && pod.Workload.Kind != kube.Bare {
			c.servingBefore[pod.Workload] = kube.CountServing(c.Kube.PodsOf(pod.Workload))
		}
	}
}
