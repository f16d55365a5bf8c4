package model

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"rotator/internal/exit"
	"rotator/internal/kops"
	"rotator/internal/rotation"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

var (
	graceful  = rotation.Options{}
	emergency = rotation.Options{Strategy: phases.Emergency}
)

func only(names ...string) rotation.Options { return rotation.Options{Only: names} }

func bothStrategies(t *testing.T, s shape, test func(c *cluster)) {
	t.Run("graceful", func(t *testing.T) { simulate(t, s, graceful, test) })
	t.Run("emergency", func(t *testing.T) { simulate(t, s, emergency, test) })
}

func (c *cluster) inBackground(tamper ...func(*invocation)) <-chan result {
	done := make(chan result, 1)
	go func() { done <- c.rotate(tamper...) }()
	return done
}

func TestTwoRunsAtOnce(t *testing.T) {
	for _, gap := range []time.Duration{0, 20 * time.Second} {
		t.Run(fmt.Sprint(gap, " apart"), func(t *testing.T) {
			s := smallCluster()
			s.latency = 10 * time.Millisecond
			bothStrategies(t, s, func(c *cluster) {
				done := c.inBackground()
				time.Sleep(gap)
				loser, winner := c.rotate(), <-done
				if loser.err == nil {
					loser, winner = winner, loser
				}
				c.wantStop(loser, exit.Locked, "holds the lease")
				c.wantFinished(winner)
			})
		})
	}
}

func TestTakeOverEndsTheOtherRun(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		done := c.inBackground()
		time.Sleep(20 * time.Second)
		// The first run may act until it notices, and the second must wait for that.
		c.with(func() { c.rules.handOver = true })
		c.options.TakeOver = true
		second := c.rotate()
		first := <-done
		c.wantStop(first, exit.Locked, "another run took the lease")
		c.wantFinished(second)
		secondActed := false
		for _, write := range c.writes("") {
			if write.subject != checkpointURL {
				if secondActed = secondActed || write.process == second.id; secondActed && write.process == first.id {
					t.Fatalf("the first run made the write %q after the second had begun", write.call)
				}
			}
		}
	})
}

func TestRunFrozenPastItsLease(t *testing.T) {
	for _, write := range []string{"s3 Put pki", "kops Update", "ec2 Detach", "ec2 Terminate", "kubernetes Evict", "kubernetes ReissueToken"} {
		t.Run("after "+write, func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				frozen := make(chan struct{})
				c.onWrite(write, 1, func() {
					c.processes[0].frozenUntil = time.Now().Add(time.Minute)
					close(frozen)
				})
				done := c.inBackground()
				<-frozen
				second := c.rotate()
				c.wantStop(<-done, exit.Failed, "lease")
				c.wantFinished(second)
			})
		})
	}
}

// flaky fails about one in so many of the calls that match.
func flaky(c *cluster, oneIn int, matches func(call) bool, err error) func(call) error {
	calls, failed := 0, 0
	c.t.Cleanup(func() {
		if failed == 0 {
			c.t.Error("no call was failed")
		}
	})
	return func(made call) error {
		if calls++; matches(made) && c.chance(calls, oneIn) == 0 {
			failed++
			return err
		}
		return nil
	}
}

// finishDespite runs until it is done. Each stop must name the fault.
func (c *cluster) finishDespite(fault error, tamper func(*invocation)) {
	c.t.Helper()
	for range 10 {
		r := c.rotate(tamper)
		if r.err == nil {
			c.wantFinished(r)
			return
		}
		c.wantSaid(result{process: &process{}, err: r.err}, fault.Error())
	}
	c.finish()
}

func TestFailingCalls(t *testing.T) {
	of := func(s service) func(call) bool { return func(c call) bool { return c.service == s } }
	for name, fault := range map[string]struct {
		matches func(call) bool
		oneIn   int
		err     error
	}{
		"S3 throttles":       {of(s3), 40, errors.New("SlowDown: reduce your request rate")},
		"S3 answers 409":     {func(c call) bool { return c.verb == "Put" }, 6, store.ErrConflict},
		"EC2 throttles":      {of(ec2), 8, errors.New("RequestLimitExceeded")},
		"Kubernetes has 500": {of(kubernetes), 8, errors.New("500 Internal Server Error")},
		"an update fails":    {of(kopsChild), 6, errors.New("`kops update cluster` failed: InternalError")},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				s := smallCluster()
				s.seed = seed
				bothStrategies(t, s, func(c *cluster) {
					refuse := flaky(c, fault.oneIn, fault.matches, fault.err)
					c.finishDespite(fault.err, func(i *invocation) { i.refuse = refuse })
				})
			}
		})
	}
}

func TestLostReplies(t *testing.T) {
	for seed := range uint64(5) {
		s := smallCluster()
		s.seed = seed
		bothStrategies(t, s, func(c *cluster) {
			lose := flaky(c, 5, func(call) bool { return true }, errTimedOut)
			c.finishDespite(errTimedOut, func(i *invocation) { i.loseReply = lose })
		})
	}
}

func TestLaggingReads(t *testing.T) {
	s := smallCluster()
	s.readLag = 15 * time.Second
	bothStrategies(t, s, func(c *cluster) { c.finish() })
}

func TestExpiredAWSCredentials(t *testing.T) {
	for _, write := range []string{"s3 Put pki", "kops Update", "ec2 Terminate", "kubernetes ReissueToken"} {
		t.Run("after "+write, func(t *testing.T) {
			bothStrategies(t, smallCluster(), func(c *cluster) {
				c.onWrite(write, 1, func() {
					c.processes[0].refuse = func(made call) error {
						if made.service == kubernetes || made.service == probes {
							return nil
						}
						return errors.New("ExpiredToken")
					}
				})
				c.wantStop(c.rotate(), exit.Failed, "ExpiredToken")
				c.finish()
			})
		})
	}
}

func TestNodeVanishesWhileItIsDrained(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.onWrite("kubernetes Evict", 1, func() {
			for _, m := range c.membersOf(c.nodeGroup(0), (*machine).detached) {
				c.terminate(m)
			}
		})
		c.finish()
	})
}

func TestMachineNeverJoins(t *testing.T) {
	for _, name := range []string{"nodes", "control-plane-1"} {
		t.Run(name, func(t *testing.T) {
			bothStrategies(t, smallCluster(), func(c *cluster) {
				g := c.groupNamed(name)
				c.with(func() { g.duds = 1 })
				stopped := c.rotate()
				var dud *machine
				c.with(func() { dud = c.membersOf(g, func(m *machine) bool { return m.dud })[0] })
				c.wantStop(stopped, exit.Failed, dud.instanceID)
				c.with(func() { c.terminate(dud) })
				c.goal = c.goal.anyRolls()
				c.finish()
			})
		})
	}
}

// The world itself objects to a termination while another etcd member is down.
func TestMasterDiesWhileAnotherIsDrained(t *testing.T) {
	for nth := 1; nth <= 9; nth++ {
		for _, balancerOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("drain %d, balancer only %t", nth, balancerOnly), func(t *testing.T) {
				s := smallCluster()
				s.balancerOnly, s.masterBoot, s.nodeGrace, s.nodeCleanup, s.readLag = balancerOnly, time.Minute, 40*time.Second, time.Minute, 10*time.Second
				simulate(t, s, only("etcd-peers-ca-main"), func(c *cluster) {
					c.goal = c.goal.anyRolls()
					c.onWrite("ec2 Deregister", nth, func() {
						for _, m := range c.upWithRole(kops.ControlPlane) {
							if m.deregisteredAt.IsZero() {
								c.terminate(m)
								return
							}
						}
					})
					c.finish()
				})
			})
		}
	}
}

func TestBudgetAllowsNoEviction(t *testing.T) {
	for _, options := range []rotation.Options{graceful, only("service-account")} {
		simulate(t, smallCluster(), options, func(c *cluster) {
			web := c.workloadNamed("web")
			c.with(func() { web.minAvailable = web.replicas })
			c.wantStop(c.rotate(), exit.Failed, "shop/web", "budget")
			if web.evicted > 0 {
				t.Fatal("a pod went against its budget")
			}
			c.with(func() { web.minAvailable-- })
			c.finish()
		})
	}
}

func (w *world) workloadNamed(name string) *workload {
	for _, load := range w.workloads {
		if load.Name == name {
			return load
		}
	}
	return nil
}

func TestScaleUpInEveryPhaseAndUpdate(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		c.goal = c.goal.anyRolls()
		c.watch(func(write call) {
			if write.service == kopsChild && (write.subject == "LaunchTemplate/nodes" || write.subject == "ManagedFile/nodeupconfig-nodes") {
				scaleUp(c.world, 0)
			}
		})
		c.finish(func(i *invocation) { i.onPhase = func(string) { c.with(func() { scaleUp(c.world, 0) }) } })
	})
}

func TestStrayUpdate(t *testing.T) {
	// The third write of kubernetes-ca opens the window in which the store distrusts the old CA.
	for nth := 1; nth <= 5; nth++ {
		t.Run(fmt.Sprint("after write ", nth, " of kubernetes-ca"), func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				c.onWrite("s3 Put pki/private/kubernetes-ca", nth, func() {
					c.rules.meddled = true
					c.updateNow()
				})
				c.finish()
			})
		})
	}
}

func TestStrayPromote(t *testing.T) {
	for _, write := range []string{"ec2 Deregister", "ec2 Detach", "kubernetes Evict"} {
		for _, update := range []bool{false, true} {
			t.Run(fmt.Sprintf("after %s, updated %t", write, update), func(t *testing.T) {
				simulate(t, smallCluster(), graceful, func(c *cluster) {
					c.goal = c.goal.anyRolls()
					c.onWrite(write, 1, func() {
						c.rules.meddled = true
						set := c.keyset(kubernetesCA)
						set.signs = set.all &^ original
						if c.writeKeyset(kubernetesCA, set); update {
							c.updateNow()
						}
					})
					c.finish()
				})
			})
		}
	}
}

// addForeignKey is `kops create keypair`.
func (w *world) addForeignKey(name credential) {
	set := w.keyset(name)
	set.all, set.trusts, set.ids = set.all|foreign, set.trusts|foreign, maps.Clone(set.ids)
	set.ids[foreign] = "2"
	w.writeKeyset(name, set)
}

// replaceByHand is `kops rolling-update cluster --force --yes`.
func (w *world) replaceByHand(matches func(*machine) bool) {
	var old []*machine
	w.with(func() {
		for _, g := range w.groups {
			old = append(old, w.membersOf(g, matches)...)
		}
	})
	for _, m := range old {
		w.with(func() { w.terminate(m) })
		w.settle()
	}
}

func TestRotationBegunByHand(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.with(func() {
			c.addForeignKey(kubernetesCA)
			c.addForeignKey(serviceAccount)
		})
		c.wantStop(c.rotate(), exit.Refused, "pending")
		c.with(c.updateNow)
		c.settle()
		c.wantStop(c.rotate(), exit.Refused, "begun by hand")
		c.replaceByHand((*machine).alive)
		c.goal = c.begin(c.options)
		c.finish()
	})
}

func TestKeyAddedDuringTheRotation(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.onWrite("ec2 Terminate", 1, func() { c.addForeignKey(aggregatorCA) })
		c.wantStop(c.rotate(), exit.Refused, "kops distrust keypair apiserver-aggregator-ca 2")
		c.with(func() {
			set := c.keyset(aggregatorCA)
			set.trusts &^= foreign
			c.writeKeyset(aggregatorCA, set)
		})
		c.goal.newKeys++
		c.finish()
	})
}

func TestLeaderStillHasTheOldKey(t *testing.T) {
	for _, name := range []string{"kubernetes-ca", "service-account"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallCluster(), only(name), func(c *cluster) {
				c.with(func() { c.staleLeader = new(c.stored()) })
				c.wantStop(c.rotate(), exit.Failed, "kube-controller-manager")
				if revoked := c.writes("kubernetes ReissueToken"); len(revoked) > 0 {
					t.Fatal("a token was revoked that the leader could only have signed with the old key")
				}
				c.with(func() {
					c.staleLeader = nil
					c.publish()
				})
				c.finish()
			})
		})
	}
}

func TestExpiredCA(t *testing.T) {
	s := smallCluster()
	s.expiringCA = true
	t.Run("before the start", func(t *testing.T) {
		simulate(t, s, graceful, func(c *cluster) {
			time.Sleep(time.Until(shortLivedUntil) + time.Hour)
			c.wantStop(c.rotate(), exit.Refused, "expired", "--strategy emergency")
			c.options.Strategy = phases.Emergency
			c.goal = c.begin(c.options)
			c.finish()
		})
	})
	t.Run("midway", func(t *testing.T) {
		simulate(t, s, graceful, func(c *cluster) {
			c.rotateUntil(phases.Stage)
			time.Sleep(time.Until(shortLivedUntil) + time.Hour)
			c.wantStop(c.rotate(), exit.Refused, "expired", "--escalate")
			c.wantStop(c.runWith(rotation.Options{Rollback: true}), exit.Refused, "expired")
			c.options.Escalate, c.goal = true, c.goal.anyRolls()
			c.with(func() { c.rules.graceful, c.goal.emergency, c.goal.newKeys = false, true, 2 })
			c.finish()
		})
	})
}

func TestDamagedOrNewerCheckpoint(t *testing.T) {
	for cause, damage := range map[string]func([]byte) []byte{
		"is damaged":       func(data []byte) []byte { return data[:len(data)/2] },
		"format version 2": func(data []byte) []byte { return bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1) },
		"other.k8s.local": func(data []byte) []byte {
			return bytes.Replace(data, []byte(clusterName), []byte("other.k8s.local"), 1)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				c.rotateUntil(phases.Stage)
				var intact []byte
				c.with(func() {
					intact = c.objects[checkpointURL].data
					c.put(checkpointURL, damage(intact))
				})
				c.wantNoWrite(func() { c.wantStop(c.rotate(), exit.Refused, cause) })
				c.with(func() { c.put(checkpointURL, intact) })
				c.finish()
			})
		})
	}
}

func (c *cluster) wantNoWrite(during func()) {
	c.t.Helper()
	before := len(c.writes(""))
	if during(); len(c.writes("")) > before {
		c.t.Fatalf("it made the write %q", c.writes("")[before].call)
	}
}
