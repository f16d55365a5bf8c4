package roll

import (
	"context"
	"maps"
	"slices"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/cloud"
)

// TerminateMasters ends every stale master through the cloud alone, an interval
// apart, and returns when the new API servers are ready. It needs no working API.
func (r *Roller) TerminateMasters(ctx context.Context) error {
	total := 0
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		due := r.machines(func(machine Machine) bool { return machine.Role.IsMaster() && r.mustGo(machine) })
		total = max(total, len(due))
		if total > 0 {
			r.Progress.Count("masters", total-len(due), total)
		}
		if len(due) > 0 {
			if state, pausing := r.masterPause(); pausing {
				return state, nil
			}
			return lookAgain, r.guardAndTerminate(ctx, []Machine{nextMaster(due, nil)})
		}
		// Not their Nodes: a network plugin may need its token reissued first.
		problems := r.missingMasters()
		if len(problems) == 0 {
			maps.Copy(problems, r.Rotation.Unready(ctx, Instances(r.runningMasters())))
		}
		return r.settling(problems), nil
	})
}

// FenceNodes keeps new pods off stale nodes, which may no longer reach the API.
func (r *Roller) FenceNodes(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	return wait.Each(ctx, r.staleNodes(), func(machine Machine) error {
		if node, joined := r.Kube.NodeOf(machine.ID); joined && node.Mark < kube.Retiring {
			return r.Kube.MarkNode(ctx, node.Name, kube.Fenced)
		}
		return nil
	})
}

// TerminateNodes ends stale nodes in batches, an interval apart, without draining.
func (r *Roller) TerminateNodes(ctx context.Context) error {
	critical, err := r.Kube.CriticalNodes(ctx)
	if err != nil {
		return err
	}
	isCritical := func(machine Machine) bool {
		node, joined := r.Kube.NodeOf(machine.ID)
		return joined && slices.Contains(critical, node.Name)
	}
	total := 0
	return r.until(ctx, func(ctx context.Context) (wait.State, error) {
		if err := r.DeleteDeadNodes(ctx); err != nil {
			return wait.State{}, err
		}
		due := r.staleNodes()
		if waiting := warm(due); len(waiting) > 0 {
			return lookAgain, r.guardAndTerminate(ctx, waiting)
		}
		total = max(total, len(due))
		if total > 0 {
			r.Progress.Count("nodes", total-len(due), total)
		}
		if len(due) == 0 {
			return r.awaitJoining(), nil
		}
		if state, pausing := r.nodePause(); pausing {
			return state, nil
		}
		slices.SortStableFunc(due, func(a, b Machine) int { return falseFirst(!isCritical(a), !isCritical(b)) })
		size := max(1, Unavailable(r.Pace.MaxUnavailable, max(total, r.wantedNodes())))
		return lookAgain, r.guardAndTerminate(ctx, due[:min(size, len(due))])
	})
}

// DeleteDeadNodes deletes Nodes whose instance is gone, and none earlier: a
// StatefulSet's pod must not start while its old self may still be running.
func (r *Roller) DeleteDeadNodes(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	return wait.Each(ctx, r.machines(func(machine Machine) bool { return machine.State == cloud.Terminated }), func(machine Machine) error {
		if node, exists := r.Kube.NodeOf(machine.ID); exists {
			return r.Kube.DeleteNode(ctx, node.Name)
		}
		return nil
	})
}

func (r *Roller) staleNodes() []Machine {
	return r.machines(func(machine Machine) bool { return !machine.Role.IsMaster() && r.mustGo(machine) })
}

func (r *Roller) wantedNodes() int {
	wanted := 0
	for _, group := range r.fleet.Groups {
		if !group.Role.IsMaster() {
			wanted += group.Desired
		}
	}
	return wanted
}

func (r *Roller) awaitJoining() wait.State {
	var reasons []string
	running := 0
	for _, machine := range r.fleet.Machines {
		_, joined := r.Kube.NodeOf(machine.ID)
		switch {
		case machine.Role.IsMaster():
		case machine.State == cloud.Terminating && joined:
			reasons = append(reasons, machine.ID+" to shut down")
		case machine.State == cloud.Running && machine.Group != "":
			running++
			if !joined {
				reasons = append(reasons, machine.ID+" to join")
			}
		}
	}
	if missing := r.wantedNodes() - running; missing > 0 {
		reasons = append(reasons, "the groups to launch "+words.Count(missing, "node"))
	}
	return wait.State{For: words.Some(reasons), Hint: "read the instance's console output and its group's activity"}
}

// Instances returns the machines' instances.
func Instances(machines []Machine) []cloud.Instance {
	instances := make([]cloud.Instance, len(machines))
	for i, machine := range machines {
		instances[i] = machine.Instance
	}
	return instances
}
