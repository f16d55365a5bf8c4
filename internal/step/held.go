package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// held is the error of a step that did all but what --hold-group or --instance-group forbids.
// It has the machines or pods that were left, by instance group.
type held map[string][]string

func (h held) Error() string {
	groups := words.Map(slices.Sorted(maps.Keys(h)), func(group string) string { return fmt.Sprintf("%s (%s)", group, words.Some(h[group])) })
	return "paused, because the rotation cannot go on without what is held back: " + strings.Join(groups, ", ")
}

func (h held) add(more held) {
	for group, names := range more {
		h[group] = words.Union(h[group], names)
	}
}

func (h held) stop() error {
	if len(h) == 0 {
		return nil
	}
	return fault.Paused.Errorf("%w", h).WithHint("when they may go, run the command again without them in --hold-group, or with them in --instance-group")
}

// heldMachines returns the stop for those of the masters, or of the nodes, that a roll has left stale.
func heldMachines(ctx context.Context, t *Tools, at phases.Trust, masters bool) error {
	if !t.Course.Leave().Any() {
		return nil
	}
	roster, err := t.Survey.All(ctx, at)
	if err != nil {
		return err
	}
	return heldOf(where(t.roller(at).Left(roster), func(machine roll.Machine) bool { return isMaster(machine) == masters })).stop()
}

func heldOf(machines []roll.Machine) held {
	left := held{}
	for _, machine := range machines {
		left[machine.InstanceGroup] = append(left[machine.InstanceGroup], machine.ID)
	}
	return left
}

func (t *Tools) isHeld(machine roll.Machine) bool {
	return t.Course.Leave().Covers(machine.InstanceGroup)
}

// heldNodes has the instance group of each Node that is held back.
type heldNodes map[string]string

func findHeldNodes(ctx context.Context, t *Tools) (heldNodes, error) {
	if !t.Course.Leave().Any() {
		return nil, nil
	}
	roster, err := t.Survey.All(ctx, "")
	nodes := heldNodes{}
	for _, machine := range where(roster.Machines, t.isHeld) {
		if node, joined := t.API.NodeOf(machine.ID); joined {
			nodes[node.Name] = machine.InstanceGroup
		}
	}
	return nodes, err
}

// split sets apart the pods that run on these Nodes.
func (n heldNodes) split(pods []kube.Pod) (free []kube.Pod, left held) {
	left = held{}
	for _, pod := range pods {
		if group, isHeld := n[pod.Node]; isHeld {
			left[group] = append(left[group], pod.String())
		} else {
			free = append(free, pod)
		}
	}
	return free, left
}

// withoutHeldSecrets sets apart the token Secrets that a held pod uses, since it could not be restarted for the new token.
func withoutHeldSecrets(ctx context.Context, t *Tools, secrets []kube.TokenSecret) ([]kube.TokenSecret, held, error) {
	nodes, err := findHeldNodes(ctx, t)
	left, consumers := held{}, t.API.BySecret()
	return slices.DeleteFunc(secrets, func(secret kube.TokenSecret) bool {
		_, pods := nodes.split(consumers[secret.Ref])
		left.add(pods)
		return len(pods) > 0
	}), left, err
}

// RequireFreeMasters stops before a phase that has to replace every master once it has begun.
func RequireFreeMasters(ctx context.Context, t *Tools) error {
	if !t.Course.Leave().Any() {
		return nil
	}
	return Retry(ctx, t.Progress, func(ctx context.Context) error {
		masters, err := t.Survey.Masters(ctx, "")
		return cmp.Or(err, heldOf(where(masters.Machines, func(machine roll.Machine) bool { return machine.Alive() && t.isHeld(machine) })).stop())
	})
}

// RunAfterGate carries out all of a phase's steps but its gate. What is held back stops it only at its end.
func RunAfterGate(ctx context.Context, t *Tools, phase phases.Phase) error {
	left, oldMasters := held{}, false
	for _, step := range phase.Steps {
		// Beside old masters only nodes and bastions can follow, since one of those could boot at any time anyway.
		if step.Action == phases.Gate || oldMasters && step.Action != phases.ReplaceNodes && step.Action != phases.ReplaceBastions {
			continue
		}
		err := Run(ctx, t, phase, step)
		more, isHeld := errors.AsType[held](err)
		if isHeld && (step.Action == phases.ReplaceMasters || step.Action == phases.RepairMasters) {
			oldMasters, isHeld = true, !trust.Promoting(step.Trust)
		}
		if err != nil && !isHeld {
			return err
		}
		left.add(more)
	}
	return left.stop()
}
