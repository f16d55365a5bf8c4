package schedule

import (
	"errors"
	"fmt"
	"time"

	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// Drain takes one machine out of service: cordon it, leave the load balancers, evict its pods, and let its volumes go.
type Drain struct {
	Machine Machine
	// only, if set, picks the pods that must leave. The rest are Karpenter's to evict.
	only func(*Picture, []kube.Pod) []kube.Pod
	// keepsOff has the workloads whose pods must wait for Karpenter.
	keepsOff map[kube.Workload]bool

	beganAt        time.Time
	movedAt        time.Time // when it began, or last evicted a pod
	cordoned       bool
	excludedAt     time.Time       // when it was taken out of Services' load balancers
	noticedAt      time.Time       // when they will have noticed that
	deregistered   map[string]bool // by balancer of its group
	outOfBalancers bool
	readyAt        time.Time       // its Node has not been seen ready since
	first          map[string]bool // the pods that it had when evictions began, by UID
	evictions      map[string]*Eviction
	unanswered     []*Eviction // those that are outstanding, or failed in a way that may still have evicted the pod
	jobsSince      time.Time   // it has waited for Jobs since then

	// A drain that a budget refuses for long is set aside if that lets another node go, and otherwise rests, once.
	refusedSince time.Time // a budget has refused, and no pod has gone, since then
	refused      kube.Pod  // the last pod that one refused
	setAside     bool      // it is on its way back into service
	resting      bool      // it is uncordoned until that pod may go
	rested       bool
	askAt        time.Time // when a resting drain next asks about that pod

	// The rest is what the last look found.
	due              []*Eviction
	jobs             []kube.Pod
	podInGrace       bool // one is stopping, and may take its time
	empty            bool
	held             bool // something that may last keeps a pod on it, or it in a load balancer
	byJudge          bool // and that is not a PodDisruptionBudget
	waitingFor, hint string
}

func newDrain(machine Machine, now time.Time) *Drain {
	return &Drain{
		Machine: machine, beganAt: now, movedAt: now, readyAt: now, waitingFor: "the drain of " + machine.ID,
		deregistered: map[string]bool{}, evictions: map[string]*Eviction{},
	}
}

// Empty reports whether the machine may be terminated.
func (d *Drain) Empty() bool { return d.empty }

// Active forgets what the last look found, and returns the drains that have work to do at this one.
func Active(p *Picture, drains []*Drain) []*Drain {
	var active []*Drain
	for _, d := range drains {
		d.empty, d.podInGrace, d.due, d.jobs = false, false, nil, nil
		if node, _ := p.Cluster.NodeOf(d.Machine.ID); node.Ready {
			d.readyAt = p.Now
		}
		if !d.setAside && !d.resting {
			d.held, d.byJudge, active = false, false, append(active, d)
		}
	}
	return active
}

// AwaitsCordon reports whether the machine has a Node that still takes pods.
func (d *Drain) AwaitsCordon(p *Picture) bool { return !d.cordoned && p.Joined(&d.Machine) }

// InBalancers reports whether a load balancer of the machine's group may still send it traffic.
func (d *Drain) InBalancers() bool { return !d.outOfBalancers }

// LeaveBalancers takes the machine's state in each of its group's balancers that lists it, and returns those to deregister it from.
func (d *Drain) LeaveBalancers(states map[string]cloud.TargetState) (deregister []string) {
	for balancer, state := range states {
		if state != cloud.Draining && !d.deregistered[balancer] {
			deregister = append(deregister, balancer)
		}
	}
	if d.outOfBalancers = len(states) == 0; !d.outOfBalancers {
		d.waitingFor, d.hint = d.Machine.ID+" to leave its load balancers", "raise --wait-timeout above their deregistration delay"
	}
	return deregister
}

// Deregistered notes that a balancer has been told to let go of the machine.
func (d *Drain) Deregistered(balancer string) { d.deregistered[balancer] = true }

// OnTime reports whether a drain waits for something with a limit of its own, which --wait-timeout is not to cut short.
func (d *Drain) OnTime(p *Picture) bool {
	return d.podInGrace || p.Now.Before(d.noticedAt) || len(d.jobs) > 0 && p.Now.Sub(d.jobsSince) < p.Pace.WaitForJobs
}

func (d *Drain) state() wait.State { return wait.State{For: d.waitingFor, Hint: d.hint} }

// waitForPod notes what keeps a pod on the machine.
func (d *Drain) waitForPod(pod kube.Pod, cause error) {
	d.heldBy(fmt.Sprintf("%s to leave %s", pod, d.Machine.ID), cause)
}

func (d *Drain) heldBy(awaited string, cause error) {
	_, d.byJudge = errors.AsType[kube.Refusal](cause)
	d.waitingFor, d.hint, d.held = fmt.Sprintf("%s: %v", awaited, cause), kube.HintFor(cause), true
}
