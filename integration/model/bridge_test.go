package model

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/pkg/phases"
)

func clusterWithMetrics(masters int) shape {
	s := smallCluster()
	s.masters, s.workloads = masters, append(s.workloads, metricsServer)
	return s
}

// The goal's check counts the launches of each group.
func TestOneRollRestartsEachPodOnce(t *testing.T) {
	simulate(t, clusterWithMetrics(3), graceful, func(c *cluster) {
		if plan := c.preview(c.options); plan.NodeRolls != 1 || c.goal.nodeRolls != 1 {
			t.Errorf("the plan has %d rolls, and the goal %d", plan.NodeRolls, c.goal.nodeRolls)
		}
		status := c.finish().status
		// A pod that dials kubelets needs the new CA early, and a token Secret is reissued at one moment for all its pods.
		for name, times := range map[string]int{"web": 1, "metrics": 2, "db": 2} {
			if load := c.workloadNamed(name); load.evicted != times*load.replicas {
				t.Errorf("the %d pods of %s were evicted %d times", load.replicas, name, load.evicted)
			}
		}
		refusing := slices.DeleteFunc(status.Proof, func(row report.Check) bool {
			return !strings.HasPrefix(row.Verifier, "a client of") || row.Old != report.Refused || row.New != report.Accepted
		})
		if len(refusing) != 3 {
			t.Errorf("an old client is shown to refuse %+v", refusing)
		}
	})
}

func TestThePatchStaysOffNewNodesWhereItCan(t *testing.T) {
	for refused, onNewNodes := range map[string]bool{"": false, "ConfineKubeletPatch": true} {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.sicken(sickness{refusedWrite: refused})
			c.rotateUntil(phases.Reissue)
			c.with(func() {
				stays := func(id int) bool { return c.machines[c.pods[id].machine].alive() }
				if got := slices.ContainsFunc(c.workloadOf(kube.KubeletPatchSet).pods, stays); got != onNewNodes {
					t.Errorf("with %q refused, a new node has its pod: %v", refused, got)
				}
			})
			c.finish()
		})
	}
}

// Its node stays until reissue, so waiting for the pod to stop would hold promote up for good.
func TestAResumeDoesNotWaitForADialerOnADeadNode(t *testing.T) {
	s, metrics := sixNodes(), metricsServer
	metrics.replicas = 1
	s.workloads = append(s.workloads, metrics)
	simulate(t, s, graceful, func(c *cluster) {
		var stranded *pod
		c.onWrite("kubernetes Evict metrics", 1, func() {
			stranded = c.pods[c.workloadNamed("metrics").pods[0]]
			c.sicken(sickness{cutOff: []int{stranded.machine}})
		})
		c.wantStop(c.rotate(), fault.Failed, "has yet to stop")
		c.rotateUntil(phases.Promote)
		c.with(func() {
			if !stranded.running || !stranded.Terminating {
				t.Errorf("it runs: %v, and was evicted: %v", stranded.running, stranded.Terminating)
			}
		})
		c.recover()
	})
}

func TestARollbackBeforeReissueReplacesNoNode(t *testing.T) {
	for _, phase := range []phases.Name{phases.Stage, phases.Promote} {
		simulate(t, clusterWithMetrics(3), graceful, func(c *cluster) {
			c.rotateUntil(phase)
			c.options.Rollback, c.goal.rolledBack, c.goal.masterRolls, c.goal.nodeRolls = true, true, unlimited, 0
			c.finish()
		})
	}
}

// withoutBridge takes the bridge out of each keyset that a run writes.
type withoutBridge struct{ store.Store }

func (s withoutBridge) Put(ctx context.Context, url string, data []byte, version string) (string, error) {
	if url == keysetURLs[kubernetesCA] {
		keyset := must(kops.ParseKeyset(kubernetesCA.String(), data))
		data = must(kops.EncodeKeyset(data, keyset.WithBridge(keyset.PrimaryID, nil)))
	}
	return s.Store.Put(ctx, url, data, version)
}

// withoutHold drops the writes that keep masters from booting.
type withoutHold struct{ store.Store }

func (s withoutHold) Put(ctx context.Context, url string, data []byte, version string) (string, error) {
	if strings.HasSuffix(url, "/nodeupconfig.yaml") {
		return version, nil
	}
	return s.Store.Put(ctx, url, data, version)
}

type withoutPatch struct{ kube.Cluster }

func (withoutPatch) PatchKubelets(context.Context, kube.KubeletPatch) error { return nil }

type withoutKubeletClients struct{ kube.Cluster }

func (withoutKubeletClients) KubeletClients(context.Context, []kube.Ref) (map[kube.Ref]bool, error) {
	return map[kube.Ref]bool{}, nil
}

func TestOneRollBreaksTheInvariantWithoutAnyOfItsParts(t *testing.T) {
	for part, test := range map[string]struct {
		tamper    func(*invocation)
		violation string
	}{
		"the bridge":  {func(i *invocation) { i.edges.Cluster = i.edges.Cluster.Using(withoutBridge{i.edges.Store}) }, "refuses keys[1] of kubernetes-ca"},
		"the hold":    {func(i *invocation) { i.edges.Cluster = i.edges.Cluster.Using(withoutHold{i.edges.Store}) }, "refuses keys[1] of kubernetes-ca"},
		"the dialers": {func(i *invocation) { i.edges.Kube = withoutKubeletClients{i.edges.Kube} }, "the pod kube-system/metrics"},
		"the patch": {func(i *invocation) {
			i.editPlan = func(plan phases.Plan) phases.Plan {
				for n, phase := range plan {
					plan[n].Steps = slices.DeleteFunc(phase.Steps, func(step phases.Step) bool {
						return slices.Contains([]phases.Action{phases.AwaitKubelets, phases.Gate}, step.Action)
					})
				}
				return plan
			}
			i.edges.Kube = withoutPatch{i.edges.Kube}
		}, "node i-"},
	} {
		t.Run(part, func(t *testing.T) {
			simulate(t, clusterWithMetrics(3), graceful, func(c *cluster) {
				c.rotate(test.tamper)
				c.wantViolation(test.violation)
			})
		})
	}
}

// The worst moment is while the store has no bridge. A master that is launched then must wait, and boot with it.
func TestAMasterDiesAtAnyWriteAroundTheNarrowing(t *testing.T) {
	for _, write := range []string{"s3 Put igconfig/", "s3 Put pki/private/kubernetes-ca/", "kops Update"} {
		for _, masters := range []int{1, 3} {
			s := clusterWithMetrics(masters)
			s.update = 2 * s.masterBoot
			simulate(t, s, graceful, func(c *cluster) {
				c.rotateUntil(phases.Promote)
				c.onWrite(write, 1, func() { c.terminate(c.machines[c.masters[0]]) })
				c.goal.masterRolls = unlimited
				c.finish()
			})
		}
	}
}

func TestSomeoneUpdatesTheClusterWhileTheBridgeIsUp(t *testing.T) {
	simulate(t, clusterWithMetrics(1), graceful, func(c *cluster) {
		c.rotateUntil(phases.Promote)
		c.with(func() {
			if pending := c.plan(nil); len(pending) > 0 {
				t.Errorf("an update would change %s", pending[0].resource)
			}
		})
		c.onWrite("ec2 Terminate", 1, c.updateNow)
		c.goal = c.goal.anyRolls()
		c.finish()
	})
}

func TestAGateNoticesAKubeletThatLostTheCA(t *testing.T) {
	simulate(t, clusterWithMetrics(3), graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		var node *machine
		c.with(func() {
			node = c.upWithRole(kops.Node)[0]
			node.patched = 0
		})
		c.wantStop(c.rotate(), fault.Refused, "its kubelet refuses the incoming CA", node.instanceID)
		c.with(c.replacePatchPods)
		c.finish()
	})
}

func TestThePlanSaysWhyItTakesTwoRolls(t *testing.T) {
	for why, arrange := range map[string]func(*shape){
		"nodes also hold etcd-clients-ca-cilium": func(s *shape) { s.cilium = true },
		"could not be made":                      nil,
		"kOps before 1.31":                       func(s *shape) { s.kopsVersion = "1.30.4" },
	} {
		s := clusterWithMetrics(3)
		if arrange != nil {
			arrange(&s)
		}
		simulate(t, s, graceful, func(c *cluster) {
			if arrange == nil {
				c.sicken(sickness{refusedWrite: "TryKubeletPatch"})
				c.goal.nodeRolls = 2
			}
			if plan := c.preview(c.options); plan.NodeRolls != 2 || !strings.Contains(strings.Join(plan.Notes, " "), why) {
				t.Errorf("the plan has %d rolls, with the notes %q", plan.NodeRolls, plan.Notes)
			}
			c.finish()
		})
	}
}

func TestABridgeServesACopyOfTheOldCAUntilDistrust(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		pasted := kube.Value{Kind: "ConfigMap", Ref: kube.Ref{Namespace: "shop", Name: "pasted"}, Field: "data", Data: keyOf(kubernetesCA, original).certificatePEM}
		c.with(func() { c.copies = []kube.Value{pasted} })
		c.wantStop(c.rotate(), fault.Refused, "cannot distrust", "shop/pasted")
		c.wantOldStillTrusted(kubernetesCA)
	})
}

func TestAPassingFailureDoesNotCostARoll(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		failing := func(i *invocation) {
			i.refuse = flaky(c, 1, func(request call) bool { return request.verb == "TryKubeletPatch" }, errors.New("500 Internal Server Error"))
		}
		c.wantNoWrite(func() { c.wantStop(c.rotate(failing), fault.Refused, "500 Internal Server Error", "--node-rolls 2") })
		c.finish()
	})
}
