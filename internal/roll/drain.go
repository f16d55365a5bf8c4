package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

const drainHint = "loosen that PodDisruptionBudget or move the pod (--force-pods gives up pods with no controller)"

// drain takes one machine out of service: cordon, deregister, evict.
type drain struct {
	machine Machine

	cordoned       bool
	deregistered   map[string]bool // by balancer
	outOfBalancers bool
	readyAt        time.Time       // its Node has not been seen ready since
	first          map[string]bool // the pods that it had when evictions began, by UID
	evictions      map[string]*eviction
	refusedSince   time.Time // a budget has refused, and no pod has gone, since then
	setAside       bool      // it is on its way back into service

	// The rest is what the last look found.
	due        []*eviction
	empty      bool
	waitingFor string
}

func newDrain(machine Machine) *drain {
	return &drain{
		machine: machine, readyAt: time.Now(), waitingFor: "the drain of " + machine.ID,
		deregistered: map[string]bool{}, evictions: map[string]*eviction{},
	}
}

// advance does what can be done for these drains now, the earliest first, without waiting.
// One machine's failure does not keep the others back.
func (r *Roller) advance(ctx context.Context, drains []*drain, leaveBalancers bool) error {
	var uncordoned, evicting []*drain
	for _, d := range drains {
		d.empty, d.due = false, nil
		node, joined := r.Kube.NodeOf(d.machine.ID)
		if node.Ready {
			d.readyAt = time.Now()
		}
		if joined && !d.setAside && (!d.cordoned || node.Uncordoned) {
			uncordoned = append(uncordoned, d)
		}
	}
	cordonErr := wait.Each(ctx, uncordoned, func(d *drain) error { return r.cordon(ctx, d) })
	var balancerErr error
	for _, d := range drains {
		if d.setAside || !d.cordoned && r.joined(d.machine) {
			continue
		}
		if leaveBalancers && !d.outOfBalancers && balancerErr == nil {
			balancerErr = r.leaveBalancers(ctx, d)
		}
		if d.outOfBalancers || !leaveBalancers {
			evicting = append(evicting, d)
		}
	}
	return cmp.Or(
		wait.Each(ctx, evicting, func(d *drain) error { return r.findPods(ctx, d) }),
		r.evict(ctx, evicting),
		cordonErr,
		balancerErr,
	)
}

func (r *Roller) cordon(ctx context.Context, d *drain) error {
	node, joined := r.Kube.NodeOf(d.machine.ID)
	if !joined {
		return nil
	}
	err := r.Kube.MarkNode(ctx, node.Name, kube.Retiring)
	d.cordoned = err == nil
	return err
}

func (r *Roller) leaveBalancers(ctx context.Context, d *drain) error {
	registered := false
	for _, balancer := range r.balancersOf(d.machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil {
			return err
		}
		state, listed := targets[d.machine.ID]
		registered = registered || listed
		if !listed || state == cloud.Draining || d.deregistered[balancer] {
			continue
		}
		if err := r.Cloud.Deregister(ctx, balancer, d.machine.ID); err != nil {
			return err
		}
		d.deregistered[balancer] = true
		r.balancers[balancer] = targetReading{targets, time.Now(), quickestTargetRead}
	}
	if registered {
		d.waitingFor = d.machine.ID + " to leave its load balancers"
	}
	d.outOfBalancers = !registered
	return nil
}

// findPods notes whether the machine is empty, and otherwise which evictions are due.
func (r *Roller) findPods(ctx context.Context, d *drain) error {
	node, joined := r.Kube.NodeOf(d.machine.ID)
	if !joined || !d.cordoned { // it may have joined this very moment
		d.empty = !joined
		return nil
	}
	pods := d.mustLeave(node, r.Kube.PodsOn(node.Name))
	if len(pods) == 0 {
		// The cache may lack a pod that was bound just before the cordon.
		live, err := r.Kube.LivePodsOn(ctx, node.Name)
		if err != nil {
			return err
		}
		pods = d.mustLeave(node, live)
	}
	if len(pods) == 0 {
		d.empty = true
		return nil
	}
	d.waitingFor = fmt.Sprintf("%s to leave %s", pods[0], d.machine.ID)
	for _, pod := range pods {
		switch {
		case pod.Terminating:
		case pod.Workload.Kind == kube.Bare && !r.Pace.ForcePods:
			d.waitingFor = fmt.Sprintf("%s, which has no controller, to leave %s", pod, d.machine.ID)
		default:
			d.schedule(pod)
		}
	}
	return nil
}

// mustLeave leaves out what goes with the machine, what a dead kubelet would never
// stop, and what came back past the cordon and would do so for ever.
func (d *drain) mustLeave(node kube.Node, pods []kube.Pod) []kube.Pod {
	if d.first == nil {
		d.first = map[string]bool{}
		for _, pod := range pods {
			d.first[pod.UID] = true
		}
	}
	dead := !node.Ready && time.Since(d.readyAt) > brokenAfter
	return slices.DeleteFunc(pods, func(pod kube.Pod) bool {
		stranded := dead && (pod.Terminating || !pod.Ready)
		cameBack := pod.IgnoresCordon && !d.first[pod.UID]
		return GoesWithMachine(pod) || stranded || cameBack
	})
}

// GoesWithMachine reports whether a drain leaves a pod where it is.
func GoesWithMachine(pod kube.Pod) bool {
	return pod.Finished || pod.Workload.Kind == kube.Static || pod.Workload.Kind == kube.DaemonSet
}
