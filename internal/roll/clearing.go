package roll

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

// Karpenter drains a node all at once, with no regard for Jobs or implied budgets.
// So it is asked only for nodes that can go like that, and rotator clears the others first.

// harmless picks, in order, up to so many nodes that may go beside those that are going. It begins to clear those that cannot even alone.
func (c *claimRoll) harmless(unasked []Machine, slots int) []Machine {
	var going []kube.Pod
	for _, earlier := range c.asked {
		if c.isTakenUp(earlier.machine) {
			going = append(going, c.podsOf(earlier.machine)...)
		}
	}
	var batch []Machine
	for _, machine := range unasked {
		if len(batch) >= slots {
			break
		}
		pods := c.podsOf(machine)
		switch d := c.clearing[machine.ID]; {
		case d != nil && !d.empty:
		case len(c.inHarmsWay(pods)) > 0:
			if d == nil && len(batch)+len(c.clearing) < slots {
				c.clearing[machine.ID] = newDrain(machine)
				c.clearing[machine.ID].only = c.inHarmsWay
			}
		case !overlap(c.judge.Excess(slices.Concat(going, pods)), pods):
			batch, going = append(batch, machine), append(going, pods...)
			delete(c.clearing, machine.ID)
		}
	}
	return batch
}

func (c *claimRoll) podsOf(machine Machine) []kube.Pod {
	if node, joined := c.Kube.NodeOf(machine.ID); joined {
		return c.Kube.PodsOn(node.Name)
	}
	return nil
}

// inHarmsWay picks the pods of one node that Karpenter must not be left to evict.
func (c *claimRoll) inHarmsWay(pods []kube.Pod) []kube.Pod {
	return append(c.judge.Excess(pods), slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return !c.mustFinish(pod) && c.judge.MayDrain(pod) == nil })...)
}

func overlap(a, b []kube.Pod) bool {
	return slices.ContainsFunc(a, func(pod kube.Pod) bool {
		return slices.ContainsFunc(b, func(other kube.Pod) bool { return other.UID == pod.UID })
	})
}

func (c *claimRoll) clearings() []*drain {
	return slices.SortedFunc(maps.Values(c.clearing), func(a, b *drain) int { return cmp.Compare(a.machine.ID, b.machine.ID) })
}

// clear advances the drains that are under way. They say what the roll waits for if Karpenter has nothing to do.
func (c *claimRoll) clear(ctx context.Context, due []Machine, state wait.State) (wait.State, error) {
	maps.DeleteFunc(c.clearing, func(id string, _ *drain) bool { return !slices.Contains(idsOf(due), id) })
	drains := c.clearings()
	if err := c.advance(ctx, drains, false); err != nil || len(drains) == 0 || len(c.asked) > 0 {
		return state, err
	}
	return wait.State{For: drains[0].waitingFor, Hint: drains[0].hint}, c.outwaitedJobs(drains)
}
