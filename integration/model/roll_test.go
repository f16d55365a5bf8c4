package model

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/exit"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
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
			c.wantStop(c.rotate(), exit.Failed, "to join")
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

func TestHeldNodeDoesNotHoldUpOthers(t *testing.T) {
	const nodes = 10
	for name, test := range map[string]struct {
		surge, unavailable int
		balanced           bool
		closedAtStart      bool // or else it closes once its node has been chosen
	}{
		"from the start":          {surge: 2, closedAtStart: true},
		"in mid-roll":             {surge: 2},
		"in the only slot":        {surge: 1},
		"behind a load balancer":  {surge: 1, balanced: true},
		"while replaced in place": {unavailable: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := fleet(groupShape{name: "nodes", size: nodes, balanced: test.balanced})
			s.targetHealth = 20 * time.Second
			s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(statefulSet, "shop", "ledger"), replicas: 1, minAvailable: one(test.closedAtStart)})
			simulate(t, s, oneRoll(fmt.Sprint(test.surge), fmt.Sprint(test.unavailable)), func(c *cluster) {
				ledger, all := c.workloadNamed("ledger"), c.meter("nodes")
				home := c.machines[c.pods[ledger.pods[0]].machine]
				loosened := false
				c.watch(func(call) {
					if !loosened && (home.detached() || home.node.Mark == kube.Retiring) {
						ledger.minAvailable = 1
					}
				})
				c.wantStop(c.rotate(), exit.Failed, "shop/ledger-0", "budget")
				c.with(func() {
					if old := c.membersOf(c.groupNamed("nodes"), func(m *machine) bool { return m.launchedAt.Before(c.goal.before.at) }); len(old) != 1 {
						t.Errorf("%d old nodes are left", len(old))
					}
					if setAside := slices.ContainsFunc(c.history, func(e entry) bool { return e.verb == "ReinstateNode" }); !setAside && !test.closedAtStart {
						t.Error("the held node came last by chance, so the test did not happen")
					}
					if all.mostDetached > test.surge || all.fewestReady < nodes-test.unavailable || test.balanced && all.fewestTargets < nodes-nodes/4 {
						t.Errorf("it came to %+v", *all)
					}
					ledger.minAvailable, loosened = 0, true
				})
				c.finish()
			})
		})
	}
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
			c.wantStop(stopped, exit.Failed, "InsufficientInstanceCapacity", "--max-unavailable")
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

func TestBalancerKeepsHealthyTargets(t *testing.T) {
	for size, fewest := range map[int]int{2: 1, 12: 9} {
		s := fleet(groupShape{name: "ingress", size: size, balanced: true})
		s.targetHealth, s.targetDrain, s.readLag = 20*time.Second, 30*time.Second, 5*time.Second
		simulate(t, s, oneRoll("100%", "0"), func(c *cluster) {
			ingress := c.meter("ingress")
			c.watch(func(write call) {
				if m := c.machineNamed(write.subject); write.verb == "Terminate" && m.role == kops.Node && c.targetState(m, time.Now()) != "" {
					c.violate("%v was ended before its connections had drained", m)
				}
			})
			c.finish()
			if ingress.fewestTargets < fewest {
				t.Errorf("%d targets fell to %d", size, ingress.fewestTargets)
			}
		})
	}
}

func TestReplacementsThatABalancerRefusesStopTheRoll(t *testing.T) {
	s := fleet(groupShape{name: "ingress", size: 4, balanced: true})
	simulate(t, s, oneRoll("1", "0"), func(c *cluster) {
		firstNew := len(c.machines)
		stopped := c.rotate(func(i *invocation) { i.edges.Cloud = refusingNewTargets{i.edges.Cloud, c.world, firstNew} })
		c.wantStop(stopped, exit.Failed, "load balancer")
		if launched := c.groupNamed("ingress").launched - 4; launched != 1 {
			t.Errorf("%d of 4 targets were given up", launched)
		}
	})
}

// refusingNewTargets is a cloud in which no node from a certain machine on passes a health check.
type refusingNewTargets struct {
	cloud.Cloud
	world    *world
	firstNew int
}

func (c refusingNewTargets) Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	targets, err := c.Cloud.Targets(ctx, balancer)
	c.world.with(func() {
		for id := range targets {
			if m := c.world.machineNamed(id); m.role == kops.Node && m.id >= c.firstNew {
				targets[id] = cloud.Unhealthy
			}
		}
	})
	return targets, err
}

// Every old master is unbootable after the update, so only its Node tells it from one that never booted.
func TestMasterThatLostItsNodeIsSparedWhileAnotherIsDown(t *testing.T) {
	simulate(t, smallCluster(), only("apiserver-aggregator-ca"), func(c *cluster) {
		time.Sleep(time.Hour)
		c.onWrite("ec2 Terminate", 1, func() {
			c.after(time.Second, func(w *world, id int) {
				m := w.machines[id]
				w.tell(func(cache *kube.Index) { cache.RemoveNode(m.node) })
			}, c.masters[0])
		})
		c.finish()
	})
}

func TestNodeUncordonedInMidDrainIsCordonedAgain(t *testing.T) {
	simulate(t, fleet(groupShape{name: "nodes", size: 4}), oneRoll("1", "0"), func(c *cluster) {
		var uncordoned *machine
		c.onWrite("kubernetes Evict", 1, func() {
			uncordoned = c.membersOf(c.groupNamed("nodes"), func(m *machine) bool { return m.node.Mark == kube.Retiring })[0]
			uncordoned.node.Uncordoned = true
			c.nodeChanged(uncordoned)
		})
		c.finish()
		if cordons := c.writes(fmt.Sprint("kubernetes MarkNode ", "node-", uncordoned.id, " ", kube.Retiring)); len(cordons) != 2 {
			t.Errorf("it was cordoned %d times", len(cordons))
		}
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

// The world objects to a master's termination while drift is free, and to an EC2 termination of Karpenter's node.
func TestKarpenter(t *testing.T) {
	s := smallCluster()
	s.groups = append(s.groups, groupShape{name: "spot", size: 3, karpenter: true})
	simulate(t, s, graceful, func(c *cluster) {
		c.goal = c.goal.anyRolls()
		c.finish()
		if len(c.writes("kubernetes HoldDrift true")) == 0 {
			t.Error("drift was never held")
		}
	})
	for unavailable, request := range []string{"DriftNodeClaim", "DeleteNodeClaim"} {
		simulate(t, s, oneRoll("1", fmt.Sprint(unavailable)), func(c *cluster) {
			spot := c.meter("spot")
			c.finish()
			dipped, mayDip := spot.fewestReady < 3, unavailable > 0
			if asked := len(c.writes("kubernetes " + request)); asked != 3 || dipped != mayDip {
				t.Errorf("%d of 3 got a %s, and they came to %+v", asked, request, *spot)
			}
		})
	}
	simulate(t, s, graceful, func(c *cluster) {
		c.goal = c.goal.anyRolls()
		c.with(func() { c.groups[0].duds = 1 })
		c.wantStop(c.rotate(), exit.Failed, "master")
		if c.driftHeld {
			t.Error("the stop left drift held")
		}
		c.replaceByHand(func(m *machine) bool { return m.dud })
		c.finish()
	})
}

func TestKarpenterNodesThatAreHeldOrBrokenDoNotHoldUpOthers(t *testing.T) {
	const held, size = 4, 8
	s := smallCluster()
	s.groups = append(s.groups, groupShape{name: "spot", size: size, karpenter: true})
	simulate(t, s, only("leaf-certs"), func(c *cluster) {
		c.goal = c.goal.anyRolls()
		old := c.membersOf(c.groupNamed("spot"), (*machine).alive)
		forbid := func(forbidden bool) {
			c.with(func() {
				for _, m := range old[:held+1] {
					m.doNotDisrupt = forbidden
				}
			})
		}
		forbid(true)
		c.onWrite("kubernetes DriftNodeClaim", 1, func() {
			old[held].hung = true
			c.silence(old[held])
		})
		stopped := c.rotate()
		c.wantStop(stopped, exit.Failed, "Karpenter to replace 4 nodes")
		if listed := slices.DeleteFunc(stopped.status.Replaced, func(r report.Replacement) bool { return r.Group != "spot" }); len(listed) != size-held {
			t.Errorf("it lists %v as replaced", listed)
		}
		forbid(false)
		c.finish()
	})
}

func TestNodeThatFlapsIsStillDrained(t *testing.T) {
	simulate(t, fleet(groupShape{name: "nodes", size: 4}), oneRoll("1", "0"), func(c *cluster) {
		var flapping *machine
		c.onWrite("ec2 Detach", 1, func() {
			flapping = c.membersOf(c.groupNamed("nodes"), (*machine).detached)[0]
			flapping.hung = true
			c.silence(flapping)
			c.after(time.Minute+c.shape.nodeBoot, func(w *world, id int) {
				w.machines[id].hung = false
				w.connect(w.machines[id])
			}, flapping.id)
		})
		c.finish()
		if lived := flapping.terminatedAt.Sub(flapping.detachedAt); lived < time.Minute+c.shape.nodeBoot {
			t.Errorf("it was given up after %v", lived)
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
