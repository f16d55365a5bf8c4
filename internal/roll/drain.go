package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/pkg/cloud"
)

const (
	firstEvictionRetry   = 500 * time.Millisecond
	slowestEvictionRetry = 5 * time.Second
	drainHint            = "loosen that PodDisruptionBudget or move the pod (--force-pods gives up pods with no controller)"
)

// drain takes one machine out of service: cordon, deregister, evict.
type drain struct {
	machine Machine
	// registeredIn is the balancers that still list it, as the caller last saw them.
	registeredIn map[string]cloud.TargetState

	marked       bool
	deregistered map[string]bool
	evicted      map[string]bool
	first        map[string]bool // the pods that it had when evictions began
	retryAt      time.Time
	retryAfter   time.Duration

	waitingFor string // "" once it is empty
	advanced   bool
}

func newDrain(machine Machine) *drain {
	return &drain{machine: machine, deregistered: map[string]bool{}, evicted: map[string]bool{}, waitingFor: "the drain of " + machine.ID}
}

// readBalancers is apart from advance, which may run for many drains at once.
func (r *Roller) readBalancers(ctx context.Context, d *drain) error {
	d.registeredIn = map[string]cloud.TargetState{}
	for _, balancer := range r.balancersOf(d.machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil {
			return err
		}
		if state, registered := targets[d.machine.ID]; registered {
			d.registeredIn[balancer] = state
		}
	}
	return nil
}

// advance does what can be done now, without waiting.
func (r *Roller) advance(ctx context.Context, d *drain) error {
	d.advanced = false
	if d.waitingFor == "" {
		d.waitingFor = "the drain of " + d.machine.ID
	}
	node, joined := r.Kube.NodeOf(d.machine.ID)
	if joined && !d.marked && node.Mark != kube.Retiring {
		if err := r.Kube.MarkNode(ctx, node.Name, kube.Retiring); err != nil {
			return err
		}
		d.marked = true
	}
	for balancer, state := range d.registeredIn {
		if state != cloud.Draining && !d.deregistered[balancer] {
			if err := r.Cloud.Deregister(ctx, balancer, d.machine.ID); err != nil {
				return err
			}
			d.deregistered[balancer] = true
		}
	}
	if len(d.registeredIn) > 0 {
		d.waitingFor = d.machine.ID + " to leave its load balancers"
		return nil
	}
	if !joined {
		d.waitingFor = ""
		return nil
	}
	pods := d.toEvict(node, r.Kube.PodsOn(node.Name))
	if len(pods) == 0 {
		// The cache may lack a pod that was bound just before the cordon.
		live, err := r.Kube.LivePodsOn(ctx, node.Name)
		if err != nil {
			return err
		}
		pods = d.toEvict(node, live)
	}
	return r.evict(ctx, d, pods)
}

func (r *Roller) evict(ctx context.Context, d *drain, pods []kube.Pod) error {
	if len(pods) == 0 {
		d.waitingFor = ""
		return nil
	}
	if time.Now().Before(d.retryAt) {
		return nil
	}
	d.waitingFor = fmt.Sprintf("%s to leave %s", pods[0], d.machine.ID)
	refused := false
	for _, pod := range pods {
		if pod.Terminating || d.evicted[pod.UID] {
			continue
		}
		if pod.Workload.Kind == kube.Bare && !r.Pace.ForcePods {
			d.waitingFor = fmt.Sprintf("%s, which has no controller, to leave %s", pod, d.machine.ID)
			continue
		}
		switch err := r.Kube.Evict(ctx, pod); {
		case errors.Is(err, kube.ErrBudget):
			d.waitingFor, refused = fmt.Sprintf("%s to leave %s: %v", pod, d.machine.ID, err), true
		case err != nil:
			return fmt.Errorf("evicting %s: %w", pod, err)
		default:
			d.evicted[pod.UID], d.advanced = true, true
		}
	}
	if refused {
		d.retryAfter = min(max(firstEvictionRetry, d.retryAfter*3/2), slowestEvictionRetry)
		d.retryAt = time.Now().Add(d.retryAfter)
	}
	return nil
}

// toEvict leaves out what goes with the machine, what a dead kubelet would never
// stop, and what came back past the cordon and would do so for ever.
func (d *drain) toEvict(node kube.Node, pods []kube.Pod) []kube.Pod {
	if d.first == nil {
		d.first = map[string]bool{}
		for _, pod := range pods {
			d.first[pod.UID] = true
		}
	}
	return slices.DeleteFunc(pods, func(pod kube.Pod) bool {
		return GoesWithMachine(pod) || !node.Ready && (pod.Terminating || !pod.Ready) || pod.IgnoresCordon && !d.first[pod.UID]
	})
}

// GoesWithMachine reports whether a drain leaves a pod where it is.
func GoesWithMachine(pod kube.Pod) bool {
	return pod.Finished || pod.Workload.Kind == kube.Static || pod.Workload.Kind == kube.DaemonSet
}
