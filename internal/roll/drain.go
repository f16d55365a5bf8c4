package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// drain takes one machine out of service: cordon, leave the load balancers, evict, and let its volumes go.
type drain struct {
	machine Machine
	// only, if set, picks the pods that must leave. The rest are someone else's to evict.
	only func([]kube.Pod) []kube.Pod

	cordoned       bool
	excludedAt     time.Time       // when it was taken out of Services' load balancers
	noticedAt      time.Time       // when they will have noticed that
	deregistered   map[string]bool // by balancer
	outOfBalancers bool
	readyAt        time.Time       // its Node has not been seen ready since
	first          map[string]bool // the pods that it had when evictions began, by UID
	evictions      map[string]*eviction
	jobsSince      time.Time // it has waited for Jobs since then

	// A drain that a budget refuses for long is set aside if that lets another node go, and otherwise rests, once.
	refusedSince time.Time // a budget has refused, and no pod has gone, since then
	refused      kube.Pod  // the last pod that one refused
	setAside     bool      // it is on its way back into service
	resting      bool      // it is uncordoned until that pod may go
	rested       bool
	askAt        time.Time // when a resting drain next asks about that pod

	// The rest is what the last look found.
	due              []*eviction
	jobs             []kube.Pod
	podInGrace       bool // one is stopping, and may take its time
	empty            bool
	held             bool // something that may last keeps it
	byJudge          bool // and that is not a PodDisruptionBudget
	waitingFor, hint string
}

func newDrain(machine Machine) *drain {
	return &drain{
		machine: machine, readyAt: time.Now(), waitingFor: "the drain of " + machine.ID,
		deregistered: map[string]bool{}, evictions: map[string]*eviction{},
	}
}

// waitForPod notes what keeps a pod on the machine.
func (d *drain) waitForPod(pod kube.Pod, cause error) {
	d.heldBy(fmt.Sprintf("%s to leave %s", pod, d.machine.ID), cause)
}

func (d *drain) heldBy(awaited string, cause error) {
	_, d.byJudge = errors.AsType[kube.Refusal](cause)
	d.waitingFor, d.hint, d.held = fmt.Sprintf("%s: %v", awaited, cause), kube.HintFor(cause), true
}

// advance does what can be done for these drains now, the earliest first, without waiting.
// One machine's failure does not keep the others back.
func (r *Roller) advance(ctx context.Context, drains []*drain, leaveBalancers bool) error {
	var active, evicting []*drain
	for _, d := range drains {
		d.empty, d.podInGrace, d.due, d.jobs = false, false, nil, nil
		if node, _ := r.Kube.NodeOf(d.machine.ID); node.Ready {
			d.readyAt = time.Now()
		}
		if d.resting {
			r.wake(ctx, d)
		}
		if !d.setAside && !d.resting {
			d.held, d.byJudge, active = false, false, append(active, d)
		}
	}
	restrictErr := r.restrict(ctx, active)
	var balancerErr error
	for _, d := range active {
		if !d.cordoned && r.joined(d.machine) {
			continue
		}
		if leaveBalancers && !d.outOfBalancers && balancerErr == nil {
			balancerErr = r.leaveBalancers(ctx, d)
		}
		if d.outOfBalancers || !leaveBalancers {
			evicting = append(evicting, d)
		}
	}
	findErr := wait.Each(ctx, evicting, func(d *drain) error { return r.findPods(ctx, d) })
	for _, d := range evicting {
		r.advanced = r.advanced || r.isOnTime(d)
	}
	return cmp.Or(findErr, r.evict(ctx, evicting), restrictErr, balancerErr)
}

// restrict cordons the Nodes, and takes out of Services' load balancers those that they can spare.
func (r *Roller) restrict(ctx context.Context, drains []*drain) error {
	type change struct {
		*drain
		node     string
		exclude  bool
		noticeIn time.Duration
	}
	var changes []change
	var balancers *harm.Balancers
	for _, d := range drains {
		node, joined := r.Kube.NodeOf(d.machine.ID)
		if !joined {
			continue
		}
		c := change{drain: d, node: node.Name, exclude: !d.excludedAt.IsZero()}
		if !c.exclude && d.only == nil {
			if balancers == nil {
				balancers = r.serviceBalancers(drains)
			}
			c.exclude, c.noticeIn = r.mayExclude(d, node, balancers)
		}
		if !d.cordoned || node.Uncordoned || c.exclude && d.excludedAt.IsZero() {
			changes = append(changes, c)
		}
	}
	return wait.Each(ctx, changes, func(c change) error {
		var err error
		if c.exclude {
			err = r.Kube.MarkNode(ctx, c.node, kube.Retiring)
		} else {
			err = r.Kube.RetireNode(ctx, c.node, kube.Restriction{Cordon: true})
		}
		if c.cordoned = err == nil; c.cordoned && c.exclude && c.excludedAt.IsZero() {
			c.excludedAt, c.noticedAt = time.Now(), time.Now().Add(c.noticeIn)
		}
		return err
	})
}

func (r *Roller) serviceBalancers(drains []*drain) *harm.Balancers {
	leaving := harm.Leaving{
		Excluded: map[string]bool{}, Surplus: map[string]bool{},
		MayDip: Unavailable(r.Pace.MaxUnavailable, 1) > 0 || drains[0].machine.Role.IsMaster(), // masters never surge
	}
	for _, d := range drains {
		if node, _ := r.Kube.NodeOf(d.machine.ID); !d.excludedAt.IsZero() {
			leaving.Excluded[node.Name] = true
		}
	}
	for _, machine := range r.machines(func(machine Machine) bool { return machine.Detached }) {
		node, _ := r.Kube.NodeOf(machine.ID)
		leaving.Surplus[node.Name] = true
	}
	return r.judge.Balancers(leaving)
}

// mayExclude also says how long the load balancers will take to notice.
func (r *Roller) mayExclude(d *drain, node kube.Node, balancers *harm.Balancers) (allowed bool, noticeIn time.Duration) {
	neverATarget := node.Excluded && node.Mark != kube.Retiring
	if neverATarget || !balancers.Any() {
		return true, 0
	}
	if err := balancers.Exclude(node.Name); err != nil {
		d.heldBy(d.machine.ID+" to leave its Services' load balancers", err)
		return false, 0
	}
	return true, r.judge.BalancerDelay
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
		d.waitingFor, d.hint = d.machine.ID+" to leave its load balancers", "raise --wait-timeout above their deregistration delay"
	}
	d.outOfBalancers = !registered
	return nil
}
