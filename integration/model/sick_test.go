package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

// sixNodes has a network plugin, and workloads with a budget, without one, and with one replica.
func sixNodes() shape {
	s := smallCluster()
	s.groups = []groupShape{{name: "nodes", size: 6}}
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "shop", "api"), replicas: 3, token: true})
	for i := range 6 {
		s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "default", fmt.Sprint("single-", i)), replicas: 1, token: true})
	}
	return s
}

func (c *cluster) suffer(s sickness) { c.with(func() { c.sicken(s) }) }

// recover heals the cluster, and checks that the rotation then ends well.
func (c *cluster) recover() {
	c.t.Helper()
	c.suffer(sickness{})
	c.settle()
	c.goal = c.goal.anyRolls()
	c.finish()
}

func (c *cluster) nodesEnded(since time.Time) (ended int) {
	c.with(func() {
		for _, m := range c.machines {
			ended += one(m.role == kops.Node && m.terminatedAt.After(since))
		}
	})
	return ended
}

func (c *cluster) singlesDown() (down int) {
	c.with(func() {
		for _, load := range c.workloads {
			down += one(strings.HasPrefix(load.Name, "single-") && load.ready == 0)
		}
	})
	return down
}

// sickAfterMasters makes the cluster sick once a rotation of the leaves alone has only its nodes left.
func (c *cluster) sickAfterMasters(s sickness) {
	sick := false
	c.watch(func(write call) {
		if m := c.machineNamed(strings.Fields(write.subject + " x")[0]); !sick && m != nil && m.role == kops.Node && (write.verb == "Detach" || write.verb == "MarkNode") {
			sick = true
			c.sicken(s)
		}
	})
}

func TestNodesThatAreCutOffAreNotEnded(t *testing.T) {
	for name, noticed := range map[string]bool{"before the gate": true, "past the gate": false} {
		for _, unavailable := range []string{"0", "1"} {
			t.Run(name+", unavailable "+unavailable, func(t *testing.T) {
				s, options := sixNodes(), oneRoll("20%", unavailable)
				s.nodeGrace, options.Only = 40*time.Second, []string{"kubernetes-ca"}
				simulate(t, s, options, func(c *cluster) {
					c.rotateUntil(phases.Promote)
					began := time.Now()
					if c.suffer(sickness{nodesCutOff: true}); noticed {
						time.Sleep(time.Minute)
					}
					for range 3 {
						c.wantStop(c.rotate(), fault.Refused, "6 nodes are failing together", "common cause")
					}
					if ended := c.nodesEnded(began); ended > 0 {
						t.Errorf("%d nodes were ended", ended)
					}
					c.recover()
				})
			})
		}
	}
}

func TestNodesThatLoseTheirNodesAreNotEnded(t *testing.T) {
	for _, age := range []time.Duration{0, time.Hour} {
		simulate(t, sixNodes(), only("kubernetes-ca"), func(c *cluster) {
			c.rotateUntil(phases.Promote)
			began := time.Now()
			time.Sleep(age)
			c.with(func() {
				for _, m := range c.membersOf(c.groupNamed("nodes"), (*machine).up) {
					c.removeNode(m.id)
				}
			})
			c.wantStop(c.rotate(), fault.Refused, "6 nodes are failing together", "lost its Node")
			if ended := c.nodesEnded(began); ended > 0 {
				t.Errorf("%d nodes were ended", ended)
			}
		})
	}
}

func TestPodsOnNodesThatAreCutOffAreNotEvicted(t *testing.T) {
	for _, size := range []int{1, 6} {
		s := sixNodes()
		s.groups[0].size = size
		simulate(t, s, only("service-account"), func(c *cluster) {
			c.onWrite("kubernetes ReissueToken", 1, func() { c.sicken(sickness{nodesCutOff: true}) })
			for range 3 {
				if r := c.rotate(); r.err == nil {
					t.Fatal("it ended with 0")
				}
			}
			c.wantNoViolation()
			c.recover()
		})
	}
}

func TestALoneDeadNodeIsReplaced(t *testing.T) {
	kill := func(c *cluster) {
		c.with(func() { c.sicken(sickness{cutOff: []int{c.membersOf(c.groupNamed("nodes"), (*machine).up)[0].id}}) })
		time.Sleep(5 * time.Minute)
	}
	for _, options := range []rotation.Options{oneRoll("1", "0"), oneRoll("0", "1")} {
		simulate(t, sixNodes(), options, func(c *cluster) {
			kill(c)
			c.wantFinding(c.preview(options), "already-broken", phases.Stage, "stopped reporting")
			c.finish()
		})
	}
	simulate(t, sixNodes(), only("kubernetes-ca"), func(c *cluster) {
		c.rotateUntil(phases.Promote)
		kill(c)
		c.finish()
	})
}

func TestMastersWaitWhileNodesFailTogether(t *testing.T) {
	simulate(t, sixNodes(), only("etcd-clients-ca"), func(c *cluster) {
		c.onWrite("ec2 Terminate", 1, func() { c.sicken(sickness{nodesCutOff: true}) })
		c.wantStop(c.rotate(), fault.Refused, "common cause")
		if ended := len(c.writes("ec2 Terminate")); ended != 1 {
			t.Errorf("%d masters were ended", ended)
		}
		c.recover()
	})
}

func TestABrokenCanaryStopsTheRoll(t *testing.T) {
	for _, critical := range []bool{true, false} {
		for unavailable, options := range []rotation.Options{oneRoll("50%", "0"), oneRoll("0", "3")} {
			t.Run(fmt.Sprintf("critical %t, in place %d", critical, unavailable), func(t *testing.T) {
				s := sixNodes()
				s.workloads[0].hostNetwork = critical
				simulate(t, s, options, func(c *cluster) {
					began := time.Now()
					c.sickAfterMasters(sickness{daemonsBroken: true})
					for range 3 {
						c.wantStop(c.rotate(), fault.Failed, "DaemonSet kube-system/cni")
					}
					if launched := c.groupNamed("nodes").launched - 6; launched != 1 || c.nodesEnded(began) != unavailable {
						t.Errorf("%d nodes were launched and %d ended", launched, c.nodesEnded(began))
					}
					c.recover()
				})
			})
		}
	}
}

func TestABrokenNewMasterStopsTheRoll(t *testing.T) {
	simulate(t, sixNodes(), only("leaf-certs"), func(c *cluster) {
		c.suffer(sickness{daemonsBroken: true})
		c.wantStop(c.rotate(), fault.Failed, "master", "DaemonSet kube-system/cni")
		if ended := len(c.writes("ec2 Terminate")); ended != 1 {
			t.Errorf("%d machines were ended", ended)
		}
		c.recover()
	})
}

func TestWhatWasBrokenAtTheStartHoldsNothingUp(t *testing.T) {
	simulate(t, sixNodes(), only("leaf-certs"), func(c *cluster) {
		c.with(func() {
			c.deploy(workloadShape{Workload: workloadOf(kube.DaemonSet, "kube-system", "logs"), hostNetwork: true, neverStarts: true})
			c.deploy(workloadShape{Workload: workloadOf(deployment, "shop", "typo"), replicas: 3, neverStarts: true})
		})
		plan := c.preview(c.options)
		c.wantFinding(plan, "already-broken", phases.Stage, "DaemonSet kube-system/logs")
		c.wantFinding(plan, "already-broken", phases.Stage, "Deployment shop/typo")
		c.finish()
	})
}

func TestPodsThatNeverStartStopTheRotation(t *testing.T) {
	for name, options := range map[string]rotation.Options{"drains": oneRoll("50%", "0"), "restarts": only("service-account")} {
		t.Run(name, func(t *testing.T) {
			s := sixNodes()
			s.workloads = slices.DeleteFunc(s.workloads, func(load workloadShape) bool { return load.secret != "" })
			simulate(t, s, options, func(c *cluster) {
				c.suffer(sickness{podsBroken: true})
				for range 4 { // the record is stored, so no run takes the last one's harm for the usual
					if r := c.rotate(); r.err == nil || fault.HintOf(r.err) == "" {
						t.Fatalf("it said: %v", r.err)
					}
				}
				if api := c.workloadNamed("api"); api.ready < 2 || c.singlesDown() > 2 {
					t.Errorf("%d of 3 replicas are left, and %d of 6 workloads with one are down", api.ready, c.singlesDown())
				}
				c.recover()
			})
		})
	}
}

func TestARotationThatLeavesAWorkloadDownDoesNotEndWithZero(t *testing.T) {
	s := smallCluster()
	s.workloads = []workloadShape{{Workload: workloadOf(deployment, "default", "single-0"), replicas: 1}}
	simulate(t, s, only("leaf-certs"), func(c *cluster) {
		c.suffer(sickness{podsBroken: true})
		for range 2 {
			c.wantStop(c.rotate(), fault.Refused, "Deployment default/single-0", "0 of 1 ready")
		}
		if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), "single-0") {
			t.Errorf("verify said: %v", err)
		}
		accepting := c.options
		accepting.Overrides.AllowDisruption = true
		r := c.runWith(accepting)
		c.wantDone(r)
		c.wantSaid(r, "warning: workloads have fewer ready pods")
		if runs := r.status.Runs; !slices.Equal(runs[len(runs)-1].Overrides, []string{"--allow-disruption"}) {
			t.Errorf("the record has the runs %+v", runs)
		}
	})
}

func TestVerifyLooksAtTheNodes(t *testing.T) {
	for size, cause := range map[int]string{1: "stopped reporting", 6: "common cause"} {
		s := smallCluster()
		s.groups[0].size = size
		simulate(t, s, only("etcd-clients-ca"), func(c *cluster) {
			c.finish()
			must(look(c, rotation.Verify))
			c.suffer(sickness{nodesCutOff: true})
			time.Sleep(time.Minute)
			if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), cause) {
				t.Errorf("with all %d nodes down it said: %v", size, err)
			}
		})
	}
}

func TestARollbackGoesAheadWhileNodesFail(t *testing.T) {
	simulate(t, sixNodes(), only("etcd-clients-ca"), func(c *cluster) {
		c.rotateUntil(phases.Promote)
		c.suffer(sickness{nodesCutOff: true})
		time.Sleep(time.Minute)
		back := rollBack(course{c.options, c.goal})
		c.options, c.goal = back.options, back.goal
		c.wantStop(c.rotate(), fault.Refused, "cannot finish", "common cause")
		c.wantSigner(etcdClientsCA, original)
		c.recover()
	})
}

// The override removes the judge, so this also shows that the world's check can fail.
func TestWithoutTheJudgeTheWorldSeesHarm(t *testing.T) {
	for violation, s := range map[string]sickness{"no working replacement": {daemonsBroken: true}, "pods of shop/api ready": {podsBroken: true}} {
		shape, options := sixNodes(), oneRoll("50%", "0")
		shape.workloads = slices.DeleteFunc(shape.workloads, func(load workloadShape) bool { return load.minAvailable > 0 })
		options.Overrides.AllowDisruption = true
		simulate(t, shape, options, func(c *cluster) {
			c.suffer(s)
			c.rotate()
			c.wantViolation(violation)
		})
	}
	options := oneRoll("100%", "0")
	options.Overrides.AllowDisruption = true
	simulate(t, withIngress(kube.DaemonSet, 0), options, func(c *cluster) {
		c.rotate()
		c.wantViolation("load balancers")
	})
}

func TestANodeWhoseNodeupGaveUpIsReaped(t *testing.T) {
	for _, options := range []rotation.Options{graceful, only("service-account")} {
		simulate(t, smallCluster(), options, func(c *cluster) {
			c.rotateUntil(phases.Promote)
			g := c.groupNamed("nodes")
			c.with(func() {
				g.duds = 1
				c.scale(g, 1)
			})
			time.Sleep(13 * time.Minute)
			c.goal = c.goal.anyRolls()
			c.finish()
		})
	}
}

// TestSickClusters makes a seeded cluster sick at some write. Runs may stop, but do no harm, and end well once it is healed.
func TestSickClusters(t *testing.T) {
	seeds := 160
	if testing.Short() {
		seeds = 24
	}
	sicknesses := []sickness{
		{nodesCutOff: true}, {daemonsBroken: true}, {podsBroken: true}, {podsBroken: true, daemonsBroken: true},
		{refusedWrite: "Evict"}, {refusedWrite: "MarkNode"}, {refusedWrite: "ReissueToken"}, {refusedWrite: "Rewrite"},
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s, d := newScenario(seed*uint64(plotCount)), newDice(seed, sicknessStream)
			if isBridged := seed/uint64(len(sicknesses))%2 == 1; isBridged {
				s = newBridgedScenario(seed * uint64(plotCount))
			}
			// Karpenter replaces drifted nodes by itself, whatever the cluster's health.
			s.shape.groups = slices.DeleteFunc(s.shape.groups, func(g groupShape) bool { return g.karpenter })
			s.shape.workloads = append(s.shape.workloads, workloadShape{Workload: workloadOf(deployment, "shop", "api"), replicas: 2 + d.IntN(7), token: true})
			s.options.WaitTimeout = 4 * time.Minute
			simulate(t, s.shape, s.options, func(c *cluster) {
				writesLeft := d.IntN(2 * latestCut)
				c.watch(func(call) {
					if writesLeft--; writesLeft == -1 {
						c.sicken(sicknesses[int(seed)%len(sicknesses)])
					}
				})
				r := c.rotate()
				if r.err != nil {
					r = c.rotate()
				}
				c.with(func() {
					if writesLeft = -2; r.err == nil {
						c.judgeWellness()
					}
				})
				c.wantNoViolation()
				c.suffer(sickness{})
				time.Sleep(13 * time.Minute)
				c.goal = c.goal.anyRolls()
				c.finish()
			})
		})
	}
}

// judgeWellness checks what exit code 0 says, of all that Kubernetes has had time to show.
func (w *world) judgeWellness() {
	if time.Now().Before(w.sickness.knownAt) {
		return
	}
	for _, m := range w.machines {
		if m.up() && m.role != kops.Bastion && (!m.node.Ready || !w.works(m)) {
			w.violate("it ended with 0, and %v does not work", m)
		}
	}
	for _, load := range w.workloads {
		if (load.Kind == deployment || load.Kind == statefulSet) && load.ready < load.replicas {
			w.violate("it ended with 0, and %v has %d of %d pods ready", load.Ref, load.ready, load.replicas)
		}
	}
}
