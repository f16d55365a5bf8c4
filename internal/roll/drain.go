package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
)

// givingBackLimit bounds the writes of a roll that has stopped.
const givingBackLimit = 5 * time.Second

// advance does what can be done for these drains now, the earliest first, without waiting.
// One machine's failure does not keep the others back.
func (r *Roller) advance(ctx context.Context, drains []*schedule.Drain, leaveBalancers bool) error {
	for _, d := range drains {
		if pod, due := d.Probe(time.Now()); due && r.Kube.CanEvict(ctx, pod) == nil {
			d.Wake(time.Now())
		}
	}
	p := r.picture()
	active := schedule.Active(p, drains)
	cordonErr := r.cordon(ctx, schedule.Cordons(p, active))

	var balancerErr error
	evicting := slices.DeleteFunc(active, func(d *schedule.Drain) bool {
		if d.AwaitsCordon(p) {
			return true
		}
		if leaveBalancers && d.InBalancers() && balancerErr == nil {
			balancerErr = r.leaveBalancers(ctx, d)
		}
		return leaveBalancers && d.InBalancers()
	})
	podsErr := r.seePods(ctx, evicting)
	return cmp.Or(podsErr, r.evict(ctx, evicting), cordonErr, balancerErr)
}

func (r *Roller) cordon(ctx context.Context, cordons []schedule.Cordon) error {
	for _, c := range cordons {
		delete(r.uncordoned, c.Node)
	}
	return wait.Each(ctx, cordons, func(c schedule.Cordon) (err error) {
		if c.Exclude {
			err = r.Kube.MarkNode(ctx, c.Node, kube.Retiring)
		} else {
			err = r.Kube.RetireNode(ctx, c.Node, kube.Restriction{Cordon: true})
		}
		c.Tried(err == nil, time.Now())
		return err
	})
}

func (r *Roller) leaveBalancers(ctx context.Context, d *schedule.Drain) error {
	states := map[string]cloud.TargetState{}
	for _, balancer := range r.roster.BalancersOf(d.Machine) {
		targets, err := r.targetsOf(ctx, balancer)
		if err != nil {
			return err
		}
		if state, listed := targets[d.Machine.ID]; listed {
			states[balancer] = state
		}
	}
	told := d.LeaveBalancers(states)
	for _, balancer := range told {
		if err := r.Cloud.Deregister(ctx, balancer, d.Machine.ID); err != nil {
			return err
		}
		d.Deregistered(balancer)
		r.watchClosely(balancer)
	}
	// A balancer with no delay lets go at once. Nodes are too many to ask for each.
	if len(told) > 0 && d.Machine.Role.IsMaster() {
		clear(r.balancers)
		return r.leaveBalancers(ctx, d)
	}
	return nil
}

// seePods shows the drains their pods: from the cache, and from the API for a node that seems empty.
func (r *Roller) seePods(ctx context.Context, drains []*schedule.Drain) error {
	p := r.picture()
	var seemEmpty []*schedule.Drain
	nodes := map[*schedule.Drain]string{}
	for _, d := range drains {
		if node := d.SeePods(p); node != "" {
			seemEmpty, nodes[d] = append(seemEmpty, d), node
		}
	}
	return wait.Each(ctx, seemEmpty, func(d *schedule.Drain) error {
		live, err := r.Kube.LivePodsOn(ctx, nodes[d])
		if err == nil {
			d.SeeLivePods(p, live)
		}
		return err
	})
}

func (r *Roller) uncordon(ctx context.Context, u schedule.Uncordon) error {
	if u.StaysRetiring {
		return r.Kube.RetireNode(ctx, u.Node, kube.Restriction{})
	}
	return r.Kube.ReinstateNode(ctx, u.Node)
}

// uncordonOnce is for nodes that no drain is going to finish. The scheduler names them for as long as they look Retiring.
func (r *Roller) uncordonOnce(ctx context.Context, uncordons []schedule.Uncordon) error {
	for _, u := range uncordons {
		if r.uncordoned[u.Node] {
			continue
		}
		if err := r.uncordon(ctx, u); err != nil {
			return err
		}
		r.uncordoned[u.Node] = true
		r.Progress.Info(fmt.Sprintf("uncordoned %s, whose drain may not go on now", u.Node))
	}
	return nil
}

// giveBack puts into service again the nodes that a roll was draining when it stopped. A signal leaves no time for that.
func (r *Roller) giveBack(ctx context.Context, stop error, drains []*schedule.Drain) {
	if !slices.Contains([]fault.Kind{fault.Failed, fault.Refused, fault.Paused}, fault.KindOf(stop)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), givingBackLimit)
	defer cancel()
	if err := wait.Each(ctx, schedule.GiveBack(r.picture(), drains), func(u schedule.Uncordon) error { return r.uncordon(ctx, u) }); err != nil {
		r.Progress.Warn(fmt.Sprintf("a node may stay cordoned until the next run: %v", err))
	}
}
