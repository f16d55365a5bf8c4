package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
)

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
				c.wantStop(c.rotate(), fault.Failed, "shop/ledger-0", "budget")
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

// Far from the API every answer comes after its look has gone on, and often after the cache has shown the pod leaving.
func TestADrainThatGetsOnIsNotTakenForStuckFarFromTheAPI(t *testing.T) {
	s := smallCluster()
	s.latency, s.podStart, s.podsOnNode = 80*time.Millisecond, 20*time.Second, 30
	s.workloads = []workloadShape{{Workload: workloadOf(deployment, "shop", "web"), replicas: 24, minAvailable: 23}}
	simulate(t, s, only("leaf-certs"), func(c *cluster) {
		if said := c.finish().said(); strings.Contains(said, "after waiting for") {
			t.Errorf("a drain was given up:\n%s", said)
		}
	})
}

func TestAHeldNodeGivesItsSlotToAnotherGroup(t *testing.T) {
	happened := false
	for seed := range uint64(4) {
		s := fleet(groupShape{name: "a", size: 1}, groupShape{name: "b", size: 1})
		s.seed, s.workloads = seed, []workloadShape{{Workload: workloadOf(statefulSet, "shop", "ledger"), replicas: 1}}
		simulate(t, s, oneRoll("1", "0"), func(c *cluster) {
			ledger := c.workloadNamed("ledger")
			home := c.machines[c.pods[ledger.pods[0]].machine]
			c.onWrite("ec2 Detach", 1, func() { ledger.minAvailable, happened = 1, happened || home.detached() })
			c.wantStop(c.rotate(), fault.Failed, "shop/ledger-0", "budget")
			if ended := c.nodesEnded(c.goal.before.at); ended != 1 {
				t.Errorf("%d nodes were ended beside the held one", ended)
			}
		})
	}
	if !happened {
		t.Error("the held node never had the only slot, so the test did not happen")
	}
}
