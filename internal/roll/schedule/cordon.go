package schedule

import (
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
)

// Cordon is the action that keeps new pods off a draining Node.
type Cordon struct {
	Node string
	// Exclude also takes it out of Services' load balancers.
	Exclude bool

	drain    *Drain
	noticeIn time.Duration // how long those take to stop using it
}

// Cordons lists the Nodes to cordon. One leaves Services' load balancers as soon as they can spare it, which may be at a later look.
func Cordons(p *Picture, drains []*Drain) []Cordon {
	var cordons []Cordon
	var balancers *harm.Balancers
	for _, d := range drains {
		node, joined := p.Cluster.NodeOf(d.Machine.ID)
		if !joined {
			continue
		}
		c := Cordon{drain: d, Node: node.Name, Exclude: !d.excludedAt.IsZero()}
		if !c.Exclude && d.only == nil {
			if balancers == nil {
				balancers = serviceBalancers(p, drains)
			}
			c.Exclude, c.noticeIn = d.mayExclude(p, node, balancers)
		}
		if !d.cordoned || node.Uncordoned || c.Exclude && d.excludedAt.IsZero() {
			cordons = append(cordons, c)
		}
	}
	return cordons
}

// Tried notes whether the write succeeded.
func (c Cordon) Tried(succeeded bool, now time.Time) {
	d := c.drain
	if d.cordoned = succeeded; succeeded && c.Exclude && d.excludedAt.IsZero() {
		d.excludedAt, d.noticedAt = now, now.Add(c.noticeIn)
	}
}

func serviceBalancers(p *Picture, drains []*Drain) *harm.Balancers {
	leaving := harm.Leaving{
		Excluded: map[string]bool{}, Surplus: map[string]bool{},
		MayDip: Unavailable(p.Pace.MaxUnavailable, 1) > 0 || drains[0].Machine.Role.IsMaster(), // masters never surge
	}
	for _, d := range drains {
		if node, _ := p.Cluster.NodeOf(d.Machine.ID); !d.excludedAt.IsZero() {
			leaving.Excluded[node.Name] = true
		}
	}
	for _, machine := range p.Where(func(machine *Machine) bool { return machine.Detached }) {
		node, _ := p.Cluster.NodeOf(machine.ID)
		leaving.Surplus[node.Name] = true
	}
	return p.Judge.Balancers(leaving)
}

func (d *Drain) mayExclude(p *Picture, node kube.Node, balancers *harm.Balancers) (allowed bool, noticeIn time.Duration) {
	neverATarget := node.Excluded && node.Mark != kube.Retiring
	if neverATarget || !balancers.Any() {
		return true, 0
	}
	if err := balancers.Exclude(node.Name); err != nil {
		d.heldBy(d.Machine.ID+" to leave its Services' load balancers", err)
		return false, 0
	}
	return true, p.Judge.BalancerDelay
}
