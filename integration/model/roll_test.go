package model

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/cloud"
)

// standing is the extremes that some node groups reached during a roll.
type standing struct {
	mostDetached, mostCordoned, fewestReady, fewestTargets int
	fewestInAZone                                          int
}

// meter follows groups after every write. Only a write takes a node out of service.
func (c *cluster) meter(names ...string) *standing {
	s := &standing{fewestReady: unlimited, fewestTargets: unlimited, fewestInAZone: unlimited}
	c.watch(func(call) {
		var detached, cordoned, ready, targets int
		inZone := map[string]int{}
		for _, name := range names {
			for _, m := range c.membersOf(c.groupNamed(name), (*machine).alive) {
				serves := one(m.node.Ready && m.node.Mark < kube.Retiring && !m.draining)
				detached, cordoned, ready = detached+one(m.detached()), cordoned+one(m.node.Mark >= kube.Retiring), ready+serves
				targets += one(c.targetState(m, time.Now()) == cloud.Healthy)
				inZone[m.zone] += serves
			}
		}
		s.mostDetached, s.mostCordoned = max(s.mostDetached, detached), max(s.mostCordoned, cordoned)
		s.fewestReady, s.fewestTargets = min(s.fewestReady, ready), min(s.fewestTargets, targets)
		for _, serving := range inZone {
			s.fewestInAZone = min(s.fewestInAZone, serving)
		}
	})
	return s
}

// fleet has one master and five pods for each node. Machines boot slower than they drain, as real ones do.
func fleet(groups ...groupShape) shape {
	s := shape{masters: 1, groups: groups, pace: brisk}
	s.nodeBoot = 40 * time.Second
	for _, g := range groups {
		for i := range g.size {
			s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "shop", fmt.Sprint(g.name, "-app-", i)), replicas: 5, minAvailable: 3})
		}
	}
	return s
}

// oneRoll replaces every machine once.
func oneRoll(surge, unavailable string) rotation.Options {
	return rotation.Options{Only: []string{"leaf-certs"}, MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
}

func TestRollKeepsToTheBudgetAndUsesIt(t *testing.T) {
	s := fleet(groupShape{name: "a", size: 12}, groupShape{name: "b", size: 6}, groupShape{name: "c", size: 2})
	for _, budget := range []struct {
		options            rotation.Options
		surge, unavailable int
	}{
		{only("leaf-certs"), 4, 0}, {oneRoll("50%", "0"), 10, 0}, {oneRoll("0", "3"), 0, 3}, {oneRoll("2", "10%"), 2, 2},
	} {
		t.Run(fmt.Sprintf("surge %d, unavailable %d", budget.surge, budget.unavailable), func(t *testing.T) {
			simulate(t, s, budget.options, func(c *cluster) {
				all := c.meter("a", "b", "c")
				c.finish()
				if all.mostDetached != budget.surge || all.fewestReady != 20-budget.unavailable || all.mostCordoned > budget.surge+budget.unavailable {
					t.Errorf("20 nodes came to %+v", *all)
				}
			})
		})
	}
}

func TestOneCanaryGoesFirst(t *testing.T) {
	s := fleet(groupShape{name: "a", size: 10}, groupShape{name: "b", size: 10})
	for _, options := range []rotation.Options{oneRoll("50%", "0"), oneRoll("0", "5"), oneRoll("5", "5")} {
		simulate(t, s, options, func(c *cluster) {
			a, b := c.groupNamed("a"), c.groupNamed("b")
			c.with(func() { a.duds, b.duds = 100, 100 })
			c.wantStop(c.rotate(), fault.Failed, "to join")
			c.with(func() {
				if launched := a.launched + b.launched - 20; launched != 1 {
					t.Errorf("%d nodes were launched, though the first never joined", launched)
				}
				a.duds, b.duds = 0, 0
			})
			c.replaceByHand(func(m *machine) bool { return m.dud })
			c.goal = c.goal.anyRolls()
			c.finish()
		})
	}
}

func TestGroupsKeepTheirOwnLimits(t *testing.T) {
	s := fleet(
		groupShape{name: "narrow", size: 6, rollingUpdate: "maxSurge: 1, maxUnavailable: 0"},
		groupShape{name: "in-place", size: 6, rollingUpdate: "maxSurge: 0, maxUnavailable: 2"},
		groupShape{name: "free", size: 12},
	)
	simulate(t, s, oneRoll("50%", "6"), func(c *cluster) {
		narrow, inPlace, free := c.meter("narrow"), c.meter("in-place"), c.meter("free")
		c.finish()
		if narrow.mostDetached != 1 || narrow.fewestReady != 6 || inPlace.mostDetached != 0 || inPlace.fewestReady != 4 || free.mostDetached < 6 {
			t.Errorf("narrow %+v, in place %+v, free %+v", *narrow, *inPlace, *free)
		}
	})
}

func TestZonesStayBalanced(t *testing.T) {
	s := fleet(groupShape{name: "nodes", size: 18, zones: zones})
	for _, test := range []struct {
		options rotation.Options
		fewest  int
	}{{oneRoll("6", "0"), 5}, {oneRoll("0", "6"), 3}} {
		simulate(t, s, test.options, func(c *cluster) {
			nodes := c.meter("nodes")
			// An even share of the budget, and one more for rounding.
			c.finish()
			if nodes.fewestInAZone < test.fewest {
				t.Errorf("a zone of 6 fell to %d nodes", nodes.fewestInAZone)
			}
		})
	}
}

func (w *world) meanEvictions() float64 {
	evicted, pods := 0, 0
	for _, load := range w.workloads {
		if load.Kind != kube.DaemonSet {
			evicted, pods = evicted+load.evicted, pods+load.replicas
		}
	}
	return float64(evicted) / float64(pods)
}

func TestPodsMoveOnce(t *testing.T) {
	s := fleet(groupShape{name: "a", size: 20}, groupShape{name: "b", size: 10})
	s.podsOnNode = 6
	simulate(t, s, only("leaf-certs"), func(c *cluster) {
		c.finish()
		if c.meanEvictions() < 1 || c.meanEvictions() > 1.1 {
			t.Errorf("a pod was evicted %.2f times", c.meanEvictions())
		}
	})
}

func TestEC2HasNoCapacity(t *testing.T) {
	s := fleet(groupShape{name: "nodes", size: 10})
	t.Run("for the whole surge", func(t *testing.T) {
		simulate(t, s, oneRoll("5", "0"), func(c *cluster) {
			c.with(func() { c.groupNamed("nodes").capacity = 11 })
			nodes := c.meter("nodes")
			c.wantSaid(c.finish(), "InsufficientInstanceCapacity")
			if nodes.fewestReady < 10 {
				t.Errorf("it came to %+v", *nodes)
			}
		})
	})
	t.Run("for any", func(t *testing.T) {
		simulate(t, s, oneRoll("5", "0"), func(c *cluster) {
			c.with(func() { c.groupNamed("nodes").capacity = 10 })
			nodes := c.meter("nodes")
			stopped := c.rotate()
			c.wantStop(stopped, fault.Failed, "InsufficientInstanceCapacity", "--max-unavailable")
			if len(stopped.status.Detached) != 1 || nodes.fewestReady < 10 {
				t.Errorf("it came to %+v, and names %v as detached", *nodes, stopped.status.Detached)
			}
			c.options.MaxUnavailable = new(intstr.FromInt(1))
			c.finish()
			if nodes.fewestReady < 9 {
				t.Errorf("it came to %+v", *nodes)
			}
		})
	})
}

// The goal lets no stale warm instance into service, since it would have to be replaced once more.
func TestWarmPool(t *testing.T) {
	s := smallCluster()
	s.groups[0].warm = 2
	bothStrategies(t, s, func(c *cluster) {
		c.finish()
		if warm := c.membersOf(c.groupNamed("nodes"), func(m *machine) bool { return m.warm && m.createdAt.After(c.goal.before.at) }); len(warm) != 2 {
			t.Errorf("the pool has %d new instances", len(warm))
		}
	})
}

func TestAutoscalerWorksDuringTheRoll(t *testing.T) {
	simulate(t, fleet(groupShape{name: "nodes", size: 10}), oneRoll("3", "0"), func(c *cluster) {
		c.goal = c.goal.anyRolls()
		g := c.groupNamed("nodes")
		for nth, by := range map[int]int{1: 4, 2: -6, 3: 2} {
			c.onWrite("ec2 Detach", nth, func() { c.scale(g, by) })
		}
		c.watch(func(write call) {
			node, retired := strings.CutSuffix(write.subject, fmt.Sprint(" ", kube.Retiring))
			if !retired || c.machineNamed(node).role != kops.Node {
				return
			}
			if ready := len(c.membersOf(g, func(m *machine) bool { return m.connected && m.node.Mark < kube.Retiring })); ready < g.desired {
				c.violate("a node was cordoned with %d of %d left", ready, g.desired)
			}
		})
		nodes := c.meter("nodes")
		c.finish()
		if nodes.mostDetached > 3 || len(g.members) != 10 {
			t.Errorf("it came to %+v, and ends with %d nodes", *nodes, len(g.members))
		}
	})
}

func TestEmergencyEndsCriticalNodesFirstAndInBatches(t *testing.T) {
	s := fleet(groupShape{name: "nodes", size: 20})
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "kube-system", "dns"), replicas: 1, critical: true})
	simulate(t, s, emergency, func(c *cluster) {
		dns := c.machines[c.pods[c.workloadNamed("dns").pods[0]].machine]
		c.finish()
		ended := map[time.Time]int{}
		for _, m := range c.machines {
			if m.role == kops.Node && !m.alive() {
				ended[m.terminatedAt]++
				if gap := m.terminatedAt.Sub(dns.terminatedAt); gap != 0 && gap < 2*time.Minute {
					t.Errorf("%v was ended %v after the node with DNS", m, gap)
				}
			}
		}
		if len(ended) != 10 || ended[dns.terminatedAt] != 2 {
			t.Errorf("the batches were %v", ended)
		}
	})
}
