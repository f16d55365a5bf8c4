package model

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/rotation"
	"rotator/internal/store"
)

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
				c.wantStop(loser, fault.Locked, "holds the lease")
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
		c.wantStop(first, fault.Locked, "another run took the lease")
		c.wantFinished(second)
		secondActed := false
		for _, write := range c.writes("") {
			switch {
			case write.subject == checkpointURL:
			case write.process == second.id:
				secondActed = true
			case write.process == first.id && secondActed:
				t.Fatalf("the first run made the write %q after the second had begun", write.call)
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
				c.wantStop(<-done, fault.Failed, "lease")
				c.wantFinished(second)
			})
		})
	}
}

// flaky fails about one in so many of the calls that match.
func flaky(c *cluster, oneIn int, matches func(call) bool, err error) func(call) error {
	calls, matched, failed := 0, 0, 0
	c.t.Cleanup(func() {
		if failed == 0 {
			c.t.Error("no call was failed")
		}
	})
	return func(made call) error {
		calls, matched = calls+1, matched+one(matches(made))
		// Chance alone would let a short run through untouched.
		if matches(made) && (c.chance(calls, oneIn) == 0 || failed == 0 && matched == oneIn/2) {
			failed++
			return err
		}
		return nil
	}
}

// finishDespite runs up to ten times with a trouble, and then without it. Each stop must name the trouble.
func (c *cluster) finishDespite(trouble error, tamper func(*invocation)) {
	c.t.Helper()
	for range 10 {
		r := c.rotate(tamper)
		if r.err == nil {
			c.wantFinished(r)
			return
		}
		errorAlone := result{process: &process{}, err: r.err}
		c.wantSaid(errorAlone, trouble.Error())
	}
	c.finish()
}

func TestFailingCalls(t *testing.T) {
	of := func(s service) func(call) bool { return func(c call) bool { return c.service == s } }
	for name, trouble := range map[string]struct {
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
					refuse := flaky(c, trouble.oneIn, trouble.matches, trouble.err)
					c.finishDespite(trouble.err, func(i *invocation) { i.refuse = refuse })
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
				c.wantStop(c.rotate(), fault.Failed, "ExpiredToken")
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
				c.wantStop(stopped, fault.Failed, dud.instanceID)
				c.with(func() { c.terminate(dud) })
				c.goal = c.goal.anyRolls()
				c.finish()
			})
		})
	}
}

// The world itself objects to a termination while another etcd member is down.
func TestMasterDiesWhileAnotherIsDrained(t *testing.T) {
	const drains = 3 * 3 // masters times rolls
	for nth := 1; nth <= drains; nth++ {
		for _, balancerOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("drain %d, balancer only %t", nth, balancerOnly), func(t *testing.T) {
				s := smallCluster()
				s.balancerOnly, s.masterBoot = balancerOnly, time.Minute
				// Kubernetes and EC2 are slow to show the death.
				s.nodeGrace, s.nodeCleanup, s.readLag = 40*time.Second, time.Minute, 10*time.Second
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
			c.wantStop(c.rotate(), fault.Failed, "shop/web", "budget")
			if web.evicted > 0 {
				t.Fatal("a pod went against its budget")
			}
			c.with(func() { web.minAvailable-- })
			c.finish()
		})
	}
}
