package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

func TestDryRunsAndReportsWriteNothing(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		plan := c.preview(c.options)
		if len(plan.Machines) != 7 || len(plan.Pods) == 0 || plan.Estimate.Seconds == 0 {
			t.Errorf("the plan lists %d machines and %d pods, and estimates %d s", len(plan.Machines), len(plan.Pods), plan.Estimate.Seconds)
		}
		for _, phase := range plan.Phases {
			c.rotateUntil(phases.Name(phase.Name))
			c.preview(c.options)
			if !c.goal.emergency {
				c.preview(rotation.Options{Rollback: true})
			}
			must(look(c, rotation.Status))
			_, _ = look(c, rotation.Verify) // it may refuse, but it must not write
		}
		c.finish()
	})
}

func TestVerifyRefusesWhileAnOldKeyWorks(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Reissue)
		if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused {
			t.Fatalf("before distrust it said: %v", err)
		}
		c.finish()
		proof := must(look(c, rotation.Verify))
		for _, verifier := range []string{"API server", "kubelet", "aggregation ConfigMap", "published JWKS"} {
			if !slices.ContainsFunc(proof.Checks, func(check report.Check) bool {
				return strings.HasPrefix(check.Verifier, verifier) && check.Old == report.Refused && check.New == report.Accepted
			}) {
				t.Errorf("nothing is proven of any %s", verifier)
			}
		}
		c.with(func() { c.machines[c.masters[0]].credentials[serviceAccount].trusts |= original })
		if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused {
			t.Fatalf("with one API server accepting the old key it said: %v", err)
		}
	})
}

func TestOwnKeypair(t *testing.T) {
	own := func(key keys) map[string]pki.Key {
		return map[string]pki.Key{"kubernetes-ca": keyOf(kubernetesCA, key).Key}
	}
	bothStrategies(t, smallCluster(), func(c *cluster) {
		c.wantNoWrite(func() {
			c.options.OwnKeys = own(original)
			c.wantStop(c.rotate(), fault.Refused, "nothing would be rotated")
			c.options.OwnKeys = own(shortLived)
			c.wantStop(c.rotate(), fault.Refused, "30 more days")
		})
		c.options.OwnKeys = own(operators)
		c.onWrite("s3 Put pki", 1, func() { c.processes[0].kill() })
		c.rotate()
		c.options.OwnKeys = nil
		c.wantStop(c.rotate(), fault.Usage, "--keypair")
		c.options.OwnKeys = own(operators)
		c.finish()
		c.wantSigner(kubernetesCA, operators)
	})
}

// The goal allows one roll and no change to any keyset.
func TestLeafCertsAlone(t *testing.T) {
	for _, strategy := range []phases.Strategy{phases.Graceful, phases.Emergency} {
		simulate(t, smallCluster(), rotation.Options{Strategy: strategy, Only: []string{"leaf-certs"}}, func(c *cluster) {
			if replaced := c.finish().status.Replaced; len(replaced) != 7 {
				t.Errorf("%d of 7 machines were replaced", len(replaced))
			}
		})
	}
}

func TestOnlyWhatTheCredentialReachesIsTouched(t *testing.T) {
	s := smallCluster()
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "default", "plain"), replicas: 2})
	for name, restarted := range map[string][]string{"service-account": {"cni", "web", "db"}, "etcd-clients-ca": nil, "encryption-key": nil, "tokens": nil} {
		simulate(t, s, only(name), func(c *cluster) {
			c.finish()
			for _, load := range c.workloads {
				if (load.evicted > 0) != slices.Contains(restarted, load.Name) {
					t.Errorf("%s: %d pods of %s were restarted", name, load.evicted, load.Name)
				}
			}
		})
	}
}

func TestTerraform(t *testing.T) {
	s := smallCluster()
	s.terraform = true
	t.Run("with an apply command", func(t *testing.T) { bothStrategies(t, s, func(c *cluster) { c.finish() }) })
	t.Run("with one that applies nothing", func(t *testing.T) {
		bothStrategies(t, s, func(c *cluster) {
			c.wantStop(c.rotate(func(i *invocation) { i.edges.Apply = func(context.Context) error { return nil } }), fault.Refused, "after the update")
			if len(c.writes("ec2")) > 0 {
				t.Fatal("a machine was touched")
			}
			c.finish()
		})
	})
	t.Run("by hand", func(t *testing.T) {
		bothStrategies(t, s, func(c *cluster) {
			byHand := func(i *invocation) { i.edges.Apply = nil }
			updates := 3
			if c.goal.emergency {
				updates = 2
			}
			for range updates {
				c.wantStop(c.rotate(byHand), fault.Paused, "terraform apply")
				c.wantStop(c.rotate(byHand), fault.Paused, "terraform apply")
				c.with(c.updateNow)
				time.Sleep(10 * time.Second)
			}
			c.finish(byHand)
		})
	})
}

func TestRotationIDs(t *testing.T) {
	simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
		named := func(id string) rotation.Options { return rotation.Options{ID: id, Only: c.options.Only} }
		c.rotateUntil(phases.Stage)
		c.wantNoWrite(func() {
			c.wantStop(c.runWith(named("next")), fault.Refused, "unfinished")
			c.wantStop(c.runWith(emergency), fault.Refused, "--escalate")
			c.wantStop(c.runWith(only("tokens")), fault.Refused, "cannot change")
		})
		c.wantFinished(c.runWith(rotation.Options{}))
		c.wantNoWrite(func() {
			c.wantDone(c.rotate())
			c.wantStop(c.runWith(named("")), fault.Refused, "--id")
		})
		c.goal = c.begin(c.options)
		c.wantFinished(c.runWith(named("next")))
		c.wantNoWrite(func() { c.wantDone(c.rotate()) })
	})
}

func TestOnePhaseAtATime(t *testing.T) {
	bothStrategies(t, smallCluster(), func(c *cluster) {
		names := c.preview(c.options).Phases
		alone := func(i int) result {
			options := c.options
			options.Phase = names[i].Name
			return c.runWith(options)
		}
		for i := range len(names) - 1 {
			c.wantNoWrite(func() { c.wantStop(alone(i+1), fault.Refused, names[i].Name+" is not done") })
			r := alone(i)
			c.wantDone(r)
			if r.status.NextPhase != names[i+1].Name {
				t.Fatalf("after %s comes %q", names[i].Name, r.status.NextPhase)
			}
			c.wantNoWrite(func() { c.wantDone(alone(i)) })
			time.Sleep(time.Hour)
		}
		c.wantFinished(alone(len(names) - 1))
	})
}

func TestPlanID(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.options.PlanID = c.preview(only("tokens")).PlanID
		c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, "not the reviewed") })
		c.options.PlanID = c.preview(graceful).PlanID
		c.rotateUntil(phases.Promote)
		c.finish()
		// The same plan ID must not let a second rotation through.
		c.options.ID = "next"
		c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, "not the reviewed") })
	})
}

func TestNoRollbackAfterAnEmergency(t *testing.T) {
	simulate(t, smallCluster(), emergency, func(c *cluster) {
		c.rotateUntil(phases.Regenerate)
		c.wantNoWrite(func() { c.wantStop(c.runWith(rotation.Options{Rollback: true}), fault.Refused, "emergency") })
		c.finish()
	})
}

func TestHookHearsOfEachEventAtLeastOnce(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		var tried, heard []string
		failsAtFirst := func(i *invocation) {
			i.edges.Hook = func(_ context.Context, event rotation.Event) error {
				name := strings.TrimSpace(fmt.Sprint(event.Kind, " ", event.Phase, " ", strings.Join(event.TokenSecrets, " ")))
				if !slices.Contains(tried, name) {
					tried = append(tried, name)
					return errors.New("the vault is sealed")
				}
				heard = append(heard, name)
				return nil
			}
		}
		want := []string{
			"phase-finished stage", "phase-finished promote", "tokens-reissued reissue shop/db-token",
			"phase-finished reissue", "phase-finished distrust", "phase-finished verify",
		}
		for range want {
			c.wantStop(c.rotate(failsAtFirst), fault.Failed, "the vault is sealed")
		}
		c.finish(failsAtFirst)
		if !slices.Equal(heard, want) {
			t.Errorf("it heard %q", heard)
		}
	})
}

func TestStopAtAnyMomentReleasesEverything(t *testing.T) {
	s := smallCluster()
	s.groups = append(s.groups, groupShape{name: "spot", size: 2, karpenter: true})
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(kube.Job, "shop", "import"), replicas: 1, runsFor: time.Minute})
	t.Run("two rolls", func(t *testing.T) { stopAgainAndAgain(t, s, twoRolls, phases.Promote) })
	t.Run("bridged", func(t *testing.T) { stopAgainAndAgain(t, s, graceful, phases.Stage, phases.Promote, phases.Reissue) })
}

func stopAgainAndAgain(t *testing.T, s shape, options rotation.Options, driftMayBeHeldBefore ...phases.Name) {
	simulate(t, s, options, func(c *cluster) {
		c.goal = c.goal.anyRolls() // Karpenter replaces what has drifted whenever it is released
		timeout := fault.Paused.Errorf("the time is up").WithHint("run it again")
		for range 200 {
			r := c.rotate(func(i *invocation) { time.AfterFunc(7*time.Second, func() { i.stop(timeout) }) })
			if r.err == nil {
				c.wantFinished(r)
				return
			}
			c.wantStop(r, fault.Paused, "the time is up")
			c.with(func() {
				if c.driftHeld && (!slices.Contains(driftMayBeHeldBefore, phases.Name(r.status.NextPhase)) || !strings.Contains(r.said(), "drift stays held")) {
					c.violate("a stop left Karpenter's drift held")
				}
				for _, m := range c.membersOf(c.groupNamed("nodes"), (*machine).detached) {
					if time.Since(m.detachedAt) > c.shape.readLag && !slices.Contains(r.status.Detached, m.instanceID) {
						c.violate("a stop left %v detached and did not say so", m)
					}
				}
			})
			if status := must(look(c, rotation.Status)); status.LeaseHolder != "" {
				t.Fatalf("%s still holds the lease", status.LeaseHolder)
			}
		}
		t.Fatal("short runs never finish it")
	})
}

func TestEmergencyDeletesNetworkPluginsFirstAndSparesOtherPods(t *testing.T) {
	s, options := smallCluster(), only("service-account")
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(deployment, "default", "plain"), replicas: 2})
	options.Strategy = phases.Emergency
	simulate(t, s, options, func(c *cluster) {
		c.finish()
		plugins, all := c.writes("kubernetes DeletePod cni"), c.writes("kubernetes DeletePod")
		pluginsFirst := len(plugins) > 0 && len(all) > len(plugins) && slices.Equal(all[:len(plugins)], plugins)
		if !pluginsFirst || c.workloadNamed("plain").evicted > 0 {
			t.Errorf("it deleted %v", all)
		}
	})
}
