package schedule

import (
	"cmp"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

// Karpenter drains a node all at once, with no regard for Jobs or implied budgets. So it is asked
// only for nodes that can go like that. Any other is cleared first: rotator moves the pods that would be harmed.

// harmless picks, in order, up to so many nodes that may go beside those that are going.
// It begins to clear those that could not even go alone.
func (c *Claims) harmless(p *Picture, unasked []Machine, slots int) []Machine {
	going := c.going(p)
	var batch []Machine
	for _, machine := range unasked {
		if len(batch) >= slots {
			break
		}
		pods := p.podsOf(machine)
		switch d := c.clearing[machine.ID]; {
		case d != nil && !d.empty:
		case len(p.inHarmsWay(pods)) > 0:
			if d == nil && len(batch)+len(c.clearing) < slots {
				c.clearing[machine.ID] = newDrain(machine, p.Now)
				c.clearing[machine.ID].only = (*Picture).inHarmsWay
			}
		case !overlap(p.Judge.Excess(slices.Concat(going, pods)), pods):
			batch, going = append(batch, machine), append(going, pods...)
			delete(c.clearing, machine.ID)
		}
	}
	return batch
}

// going lists the pods that Karpenter may evict at any moment.
func (c *Claims) going(p *Picture) (pods []kube.Pod) {
	for _, earlier := range c.asked {
		if c.isTakenUp(p, earlier.machine) {
			pods = append(pods, p.podsOf(earlier.machine)...)
		}
	}
	return pods
}

// ToClear returns the Drains, once this look's requests to Karpenter are made. They keep off the
// workloads that Karpenter is about to take a pod from, since neither would see the other's eviction in time.
func (c *Claims) ToClear(p *Picture) []*Drain {
	losing := map[kube.Workload]bool{}
	for _, pod := range c.going(p) {
		losing[pod.Workload] = losing[pod.Workload] || pod.Serving()
	}
	for _, d := range c.clearing {
		d.keepsOff = losing
	}
	return c.Drains()
}

func (p *Picture) podsOf(machine Machine) []kube.Pod {
	if node, joined := p.Cluster.NodeOf(machine.ID); joined {
		return p.Cluster.PodsOn(node.Name)
	}
	return nil
}

// inHarmsWay picks the pods of one node that Karpenter must not be left to evict.
func (p *Picture) inHarmsWay(pods []kube.Pod) []kube.Pod {
	mustStay := slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return !p.mustFinish(pod) && p.Judge.MayDrain(pod) == nil })
	return append(p.Judge.Excess(pods), mustStay...)
}

func overlap(a, b []kube.Pod) bool {
	return slices.ContainsFunc(a, func(pod kube.Pod) bool {
		return slices.ContainsFunc(b, func(other kube.Pod) bool { return other.UID == pod.UID })
	})
}

// dropClearings forgets those of machines that are gone, and without a permit gives up those that have stalled.
func (c *Claims) dropClearings(p *Picture, due []Machine, permitted Permit) {
	maps.DeleteFunc(c.clearing, func(id string, d *Drain) bool {
		return !slices.Contains(IDs(due), id) || !permitted.Go() && d.stalled(p.Now)
	})
}

// Drains lists the nodes that are being cleared.
func (c *Claims) Drains() []*Drain {
	return slices.SortedFunc(maps.Values(c.clearing), func(a, b *Drain) int { return cmp.Compare(a.Machine.ID, b.Machine.ID) })
}

// Clearing is the outcome of a look that has advanced the Drains. They are what the roll waits for if Karpenter has nothing to do.
func (c *Claims) Clearing(p *Picture, otherwise wait.State, permitted Permit) Outcome {
	outcome, drains := waitFor(otherwise), c.Drains()
	if len(drains) > 0 && len(c.asked) == 0 {
		outcome = Outcome{State: drains[0].state(), Err: outwaitedJobs(p, drains)}
	}
	if windingDown(drains, permitted) {
		outcome.Advanced, outcome.Err = true, nil
	}
	return outcome
}
