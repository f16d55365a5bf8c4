package schedule

import "rotator/internal/kube"

// Uncordon is the action that lets a Node take pods again.
type Uncordon struct {
	Node string
	// StaysRetiring keeps its mark, by which a later look or run knows that it has to go.
	StaysRetiring bool
}

// lostTraffic reports whether a drain deregisters a machine that its group still counts.
// Nothing registers it again, so it has to go, even after a rollback.
func (p *Picture) lostTraffic(machine *Machine) bool {
	return !machine.Detached && len(p.BalancersOf(*machine)) > 0
}

// GiveBack lists the nodes to put into service again when a roll stops in the middle of these drains.
func GiveBack(p *Picture, drains []*Drain) []Uncordon {
	var uncordons []Uncordon
	for _, d := range drains {
		if node, joined := p.Cluster.NodeOf(d.Machine.ID); joined && (d.cordoned || d.resting) {
			uncordons = append(uncordons, Uncordon{node.Name, p.lostTraffic(&d.Machine)})
		}
	}
	return uncordons
}

// abandoned lists the Retiring nodes that no drain is about to finish: those of groups that are left alone, and
// all others while no drain is permitted. They come from a drain that was given up, or from a run that was killed.
func (p *Picture) abandoned(permitted Permit, idle func(*Machine) bool) []Uncordon {
	if permitted.Go() && !p.Leave.Any() {
		return nil
	}
	var uncordons []Uncordon
	for i := range p.Machines {
		machine := &p.Machines[i]
		if !machine.Alive() || !idle(machine) || permitted.Go() && !p.IsLeft(machine) {
			continue
		}
		if node, _ := p.Cluster.NodeOf(machine.ID); node.Mark == kube.Retiring {
			uncordons = append(uncordons, Uncordon{node.Name, p.lostTraffic(machine)})
		}
	}
	return uncordons
}
