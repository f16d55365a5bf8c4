package model

import (
	"fmt"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/rotation"
)

// The world objects when a Job is ended, a load balancer loses its last target, or a node goes with a volume attached.

func withKarpenter(s shape) shape {
	s.groups = []groupShape{{name: "spot", size: 4, karpenter: true}}
	return s
}

func TestADrainWaitsForAJob(t *testing.T) {
	balanced := withPod(kube.Job, 40*time.Minute)
	balanced.workloads[0].localService = true
	for name, s := range map[string]shape{"in a group": withPod(kube.Job, 40*time.Minute), "behind a Service": balanced, "under Karpenter": withKarpenter(withPod(kube.Job, 40*time.Minute))} {
		t.Run(name, func(t *testing.T) {
			options := oneRoll("50%", "0")
			options.WaitTimeout, options.WaitForJobs = 3*time.Minute, new(5*time.Minute)
			simulate(t, s, options, func(c *cluster) {
				stopped := c.rotate()
				c.wantStop(stopped, fault.Refused, "shop/import-0", "--wait-for-jobs", "--force-pods")
				c.wantNoCordon()
				if ended := c.nodesEnded(c.goal.before.at); ended != 3 || stopped.took < 5*time.Minute || stopped.took > 12*time.Minute {
					t.Errorf("it stopped after %v, with %d of 4 nodes replaced", stopped.took, ended)
				}
				c.options.WaitForJobs = new(time.Hour)
				c.finish()
				if job := c.workloadNamed("import"); job.evicted > 0 || len(job.pods) > 0 && !c.pods[job.pods[0]].Finished {
					t.Error("the Job did not run to its end")
				}
			})
		})
	}
}

func TestAGateWaitsForAJobIfAsked(t *testing.T) {
	options := only("service-account")
	options.WaitForJobs = new(time.Hour)
	simulate(t, withPod(kube.Job, 40*time.Minute), options, func(c *cluster) { c.wantSaid(c.finish(), "the running Jobs shop/import-0 to end") })
}

func (c *cluster) wantNoCordon() {
	c.t.Helper()
	c.with(func() {
		for _, m := range c.machines {
			if m.alive() && (m.node.Mark == kube.Retiring && !m.node.Uncordoned || m.node.Excluded) {
				c.t.Errorf("%v is left cordoned", m)
			}
		}
	})
}

func TestAHeldNodeDoesNotStayCordoned(t *testing.T) {
	for _, patience := range []time.Duration{30 * time.Second, 10 * time.Minute} {
		options := only("leaf-certs")
		options.WaitTimeout = patience
		simulate(t, smallCluster(), options, func(c *cluster) {
			web := c.workloadNamed("web")
			c.with(func() { web.minAvailable = web.replicas })
			done := c.inBackground()
			if time.Sleep(8 * time.Minute); patience > time.Minute {
				c.wantNoCordon()
			}
			c.wantStop(<-done, fault.Failed, "shop/web", "PodDisruptionBudget")
			c.wantNoCordon()

			c.options.WaitTimeout = 10 * time.Minute
			done = c.inBackground()
			time.Sleep(3 * time.Minute)
			c.with(func() { web.minAvailable-- })
			c.wantFinished(<-done)
		})
	}
}

func withIngress(kind string, replicas int) shape {
	s := smallCluster()
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(kind, "shop", "ingress"), replicas: replicas, token: true, localService: true})
	return s
}

func TestAServicesLoadBalancerKeepsTargets(t *testing.T) {
	for name, options := range map[string]rotation.Options{"surge": oneRoll("100%", "0"), "in place": oneRoll("0", "2"), "restarts": only("service-account")} {
		for _, replicas := range []int{0, 1, 2, 5} {
			t.Run(fmt.Sprint(name, ", replicas ", replicas), func(t *testing.T) {
				s := withIngress(deployment, replicas)
				if replicas == 0 {
					s = withIngress(kube.DaemonSet, 0)
				}
				simulate(t, s, options, func(c *cluster) { c.finish() })
			})
		}
	}
	t.Run("all on one node", func(t *testing.T) {
		s := withIngress(deployment, 3)
		s.groups[0].size = 1
		simulate(t, s, oneRoll("1", "0"), func(c *cluster) { c.finish() })
	})
}

func TestANodeGoesOnlyOnceItsVolumesHaveDetached(t *testing.T) {
	s := smallCluster()
	s.workloads[2].volume, s.volumeDetach = true, 10*time.Minute
	options := only("leaf-certs")
	options.WaitTimeout = 2 * time.Minute
	simulate(t, s, options, func(c *cluster) {
		c.wantStop(c.rotate(), fault.Failed, "to be detached", "volumeattachments")
		c.options.WaitTimeout = time.Hour
		c.finish()
	})
}

func TestKarpenterIsAskedOnlyWithinTheImpliedBudget(t *testing.T) {
	for _, unavailable := range []string{"0", "100%"} {
		s := withKarpenter(smallCluster())
		s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "shop", "api"), replicas: 7})
		simulate(t, s, oneRoll("100%", unavailable), func(c *cluster) {
			api, fewest := c.workloadNamed("api"), 7
			var sample func(*world, int)
			sample = func(w *world, _ int) {
				fewest = min(fewest, api.ready)
				w.after(250*time.Millisecond, sample, 0)
			}
			c.with(func() { sample(c.world, 0) })
			c.goal = c.goal.anyRolls()
			if c.finish(); fewest < 6 {
				t.Errorf("7 replicas fell to %d", fewest)
			}
		})
	}
}

func TestKarpentersNodesThatAreCutOffAreNotDeleted(t *testing.T) {
	simulate(t, withKarpenter(smallCluster()), only("leaf-certs"), func(c *cluster) {
		c.onWrite("kubernetes DriftNodeClaim", 1, func() { c.sicken(sickness{nodesCutOff: true}) })
		c.wantStop(c.rotate(), fault.Refused, "common cause")
		if deleted := len(c.writes("kubernetes DeleteNodeClaim")); deleted > 0 {
			t.Errorf("%d NodeClaims were deleted", deleted)
		}
		c.recover()
	})
}

func TestABalancersFloorOutlastsAResume(t *testing.T) {
	simulate(t, fleet(groupShape{name: "ingress", size: 4, balanced: true}), oneRoll("1", "0"), func(c *cluster) {
		firstNew := len(c.machines)
		for range 3 {
			stopped := c.rotate(func(i *invocation) { i.edges.Cloud = refusingNewTargets{i.edges.Cloud, c.world, firstNew} })
			c.wantStop(stopped, fault.Failed, "load balancer")
		}
		if serving := c.membersOf(c.groupNamed("ingress"), func(m *machine) bool { return m.id < firstNew && !m.detached() && m.role == kops.Node }); len(serving) != 3 {
			t.Errorf("%d of 4 healthy targets are left", len(serving))
		}
	})
}
