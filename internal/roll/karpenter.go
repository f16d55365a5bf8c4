package roll

import (
	"context"
	"fmt"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// NodeClaims has Karpenter drain and end its stale nodes. Karpenter launches
// only for pods that are pending, so the next node goes once the pods of the
// last are ready elsewhere.
func (r *Roller) NodeClaims(ctx context.Context) error {
	total := 0
	var asked []string
	readyBefore := map[kube.Workload]int{}
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		if reaped, err := r.reap(ctx); reaped || err != nil {
			return lookAgain, err
		}
		due := r.machines(func(machine Machine) bool { return machine.Group == "" && r.mustGo(machine) })
		total = max(total, len(due))
		if total == 0 {
			return wait.State{}, nil
		}
		r.Progress.Count("Karpenter nodes", total-len(due), total)
		dueIDs := idsOf(due)
		asked = slices.DeleteFunc(asked, func(id string) bool { return !slices.Contains(dueIDs, id) })
		if len(asked) > 0 {
			return wait.State{For: "Karpenter to end " + words.Some(asked), Hint: "read Karpenter's log and the Node's events"}, nil
		}
		for workload, before := range readyBefore {
			if pods := r.Kube.PodsOf(workload); kube.CountServing(pods) < min(before, len(pods)) {
				return wait.State{For: fmt.Sprintf("%s %s to be ready again", workload.Kind, workload.Ref), Hint: "read Karpenter's log"}, nil
			}
		}
		clear(readyBefore)
		if len(due) == 0 {
			return wait.State{}, nil
		}
		if state, pausing := r.nodePause(); pausing {
			return state, nil
		}

		batch := due[:min(len(due), max(1, Unavailable(r.Pace.MaxUnavailable, total)))]
		if err := r.guard(ctx); err != nil {
			return wait.State{}, err
		}
		for _, machine := range batch {
			if err := r.deleteClaim(ctx, machine, readyBefore); err != nil {
				return wait.State{}, err
			}
			asked = append(asked, machine.ID)
		}
		return wait.State{For: "Karpenter to end " + words.Some(asked), Advanced: true}, nil
	})
}

func (r *Roller) deleteClaim(ctx context.Context, machine Machine, readyBefore map[kube.Workload]int) error {
	batch := []Machine{machine}
	node, joined := r.Kube.NodeOf(machine.ID)
	if !joined {
		return r.terminate(ctx, batch)
	}
	for _, pod := range r.Kube.PodsOn(node.Name) {
		if _, known := readyBefore[pod.Workload]; !known && !GoesWithMachine(pod) && pod.Workload.Kind != kube.Bare {
			readyBefore[pod.Workload] = kube.CountServing(r.Kube.PodsOf(pod.Workload))
		}
	}
	if err := r.ending(ctx, batch); err != nil {
		return err
	}
	if err := r.Kube.DeleteNodeClaim(ctx, node.Name); err != nil {
		return err
	}
	r.Rotation.Ended(batch)
	r.allowance--
	r.Progress.Info("deleted the NodeClaim of " + describe(machine))
	return nil
}
