package model

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/phases"
)

func withoutGate(names ...phases.Name) func(*invocation) {
	return func(i *invocation) {
		i.editPlan = func(plan phases.Plan) phases.Plan {
			for n, phase := range plan {
				if slices.Contains(names, phase.Name) {
					plan[n].Steps = slices.DeleteFunc(phase.Steps, func(step phases.Step) bool { return step.Action == phases.Gate })
				}
			}
			return plan
		}
	}
}

// wantViolation takes the violations away, so that the test passes because there were some.
func (c *cluster) wantViolation(words string) {
	c.t.Helper()
	var violations []string
	c.with(func() { violations, c.violations, c.rules = c.violations, nil, rules{} })
	if !slices.ContainsFunc(violations, func(text string) bool { return strings.Contains(text, words) }) {
		c.t.Fatalf("the world did not object to %q, but to %q", words, violations)
	}
}

// bootMasterWithOldKey is someone promoting the old key again, and one master booting with it.
func (c *cluster) bootMasterWithOldKey(name credential) {
	c.with(func() {
		set := c.keyset(name)
		set.signs = original
		c.writeKeyset(name, set)
		c.updateNow()
	})
	c.replaceByHand(func(m *machine) bool { return c.groups[m.group].name == "control-plane-2" })
}

func TestMasterFallsBackBetweenPhases(t *testing.T) {
	for _, phase := range []phases.Name{phases.Promote, phases.Reissue} {
		t.Run("after "+string(phase), func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				c.rotateUntil(phase)
				c.bootMasterWithOldKey(serviceAccount)
				c.with(func() {
					c.deploy(workloadShape{Workload: workloadOf(deployment, "shop", "late"), replicas: 12, token: true})
					c.addSecret(kube.Ref{Namespace: "shop", Name: "late-token"}).token = original
				})
				c.goal = c.goal.anyRolls()
				c.finish()
			})
		})
	}
}

// Each gate is tried with the disturbance that it exists for, once in place and once removed.
func TestRemovingAGateBreaksTheInvariant(t *testing.T) {
	stsShape, stsOptions := slowSTS()
	for phase, test := range map[phases.Name]struct {
		shape     shape
		options   rotation.Options
		disturb   func(c *cluster)
		violation string
	}{
		phases.Promote: {stsShape, stsOptions, func(*cluster) {}, "STS refuses"},
		phases.Reissue: {smallCluster(), only("kubernetes-ca"), func(c *cluster) {
			c.rotateUntil(phases.Promote)
			c.bootMasterWithOldKey(kubernetesCA)
		}, "the next machine of nodes refuses"},
		phases.Distrust: {withPod(kube.Job, 0), only("service-account"), func(*cluster) {}, "which the pod shop/import-0 presents"},
	} {
		t.Run(string(phase), func(t *testing.T) {
			simulate(t, test.shape, test.options, func(c *cluster) {
				test.disturb(c)
				c.rotate()
			})
			simulate(t, test.shape, test.options, func(c *cluster) {
				test.disturb(c)
				c.rotate(withoutGate(phase))
				c.wantViolation(test.violation)
			})
		})
	}
}

func TestReorderingPhasesFails(t *testing.T) {
	for first, name := range phases.Graceful.Names()[:3] {
		t.Run(string(name)+" too late", func(t *testing.T) {
			simulate(t, smallCluster(), graceful, func(c *cluster) {
				r := c.rotate(func(i *invocation) {
					withoutGate(phases.Graceful.Names()...)(i)
					ungated := i.editPlan
					i.editPlan = func(plan phases.Plan) phases.Plan {
						plan[first], plan[first+1] = plan[first+1], plan[first]
						return ungated(plan)
					}
				})
				if name == phases.Promote {
					// No token is revoked while the leader signs with the old key, so this only gets stuck.
					c.wantStop(r, fault.Failed, "kube-controller-manager")
				} else {
					c.wantViolation("refuses")
				}
			})
		})
	}
}

// A step that a rotation could do without would be a step to remove.
func TestEveryMasterRollIsNeeded(t *testing.T) {
	for _, name := range []phases.Name{phases.Stage, phases.Promote} {
		simulate(t, smallCluster(), only("etcd-clients-ca"), func(c *cluster) {
			c.rotate(func(i *invocation) {
				i.editPlan = func(plan phases.Plan) phases.Plan {
					for n, phase := range plan {
						plan[n].Steps = slices.DeleteFunc(phase.Steps, func(step phases.Step) bool {
							return step.Action == phases.Gate || phase.Name == name && step.Action == phases.ReplaceMasters
						})
					}
					return plan
				}
			})
			c.wantViolation(string(kops.ControlPlane))
		})
	}
}

func TestTheWorldNoticesALeak(t *testing.T) {
	key := keyOf(serviceAccount, original)
	for _, secret := range []string{
		string(key.privatePEM), base64.StdEncoding.EncodeToString(key.privatePEM), key.token("default:default"), firstStaticToken(3), firstEncryptionKey,
	} {
		simulate(t, smallCluster(), only("tokens"), func(c *cluster) {
			c.rotate(func(i *invocation) { i.edges.Progress.Info(secret) })
			c.wantViolation("secret material")
		})
	}
}
