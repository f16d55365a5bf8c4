package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// upgradeKubernetes is `kops edit cluster` and `kops update cluster --yes`, with no roll.
func (w *world) upgradeKubernetes() {
	url := configBase + "/config"
	w.put(url, bytes.Replace(w.objects[url].data, []byte("spec: {"), []byte("spec: {kubernetesVersion: 1.99.0, "), 1))
	w.updateNow()
}

// upgradeKops is an update by a newer kOps, which edits no spec.
func (w *world) upgradeKops() {
	w.shape.kopsVersion = "1.99.0"
	w.put(configBase+"/kops-version.txt", []byte(w.shape.kopsVersion))
	w.updateNow()
}

// foreseen is the dry run's findings of one code, and whether it refuses.
func (c *cluster) foreseen(code string, options rotation.Options, tamper ...func(*rotation.Edges)) (found []report.Finding, refused bool) {
	c.t.Helper()
	plan, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Plan, error) {
		for _, change := range tamper {
			change(&edges)
		}
		run, err := rotation.Prepare(ctx, edges, options)
		if err != nil {
			return report.Plan{}, err
		}
		return run.Preview(ctx)
	})
	if err != nil && fault.KindOf(err) != fault.Refused {
		c.t.Fatal(err)
	}
	return slices.DeleteFunc(plan.Findings, func(f report.Finding) bool { return f.Code != code }), err != nil
}

func withEveryKindOfGroup() shape {
	s := smallCluster()
	s.apiServers, s.cilium = 1, true
	s.groups = []groupShape{{name: "nodes", size: 2, warm: 1}, {name: "spot", size: 2, karpenter: true}}
	return s
}

func TestAChangeThatWasNeverRolled(t *testing.T) {
	for named, apply := range map[string]func(*world){"the nodeup config": (*world).upgradeKubernetes, "the release of nodeup": (*world).upgradeKops} {
		t.Run(named, func(t *testing.T) {
			bothStrategies(t, withEveryKindOfGroup(), func(c *cluster) {
				c.goal = c.goal.anyRolls()
				machines := 0
				c.with(func() {
					for _, m := range c.machines {
						m.doNotDisrupt = true
						machines++
					}
					apply(c.world)
				})
				time.Sleep(c.shape.readLag)
				found, refused := c.foreseen("unrolled-changes", c.options)
				if !refused || len(found) != 1 || len(found[0].Subjects) != machines || found[0].Phase == "" {
					t.Fatalf("want a refusal for each of %d machines, got %+v", machines, found)
				}
				c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, named, "--apply-pending-changes") })
				c.with(func() {
					for _, m := range c.machines {
						m.doNotDisrupt = false
					}
				})
				c.options.Overrides.ApplyPendingChanges = true
				if found, refused := c.foreseen("unrolled-changes", c.options); refused || len(found) != 1 {
					t.Errorf("with the override it must go on, and still list them: %+v", found)
				}
				// What one run accepted, the next does not ask about again.
				c.rotateUntil(cmp.Or(c.options.Strategy, phases.Graceful).Names()[0])
				c.options.Overrides.ApplyPendingChanges = false
				c.finish()
			})
		})
	}
}

func TestAnUnrolledChangeToMachinesThatStayIsNoFinding(t *testing.T) {
	simulate(t, smallCluster(), only("service-account"), func(c *cluster) {
		c.with(c.upgradeKops)
		c.settle()
		c.replaceByHand(func(m *machine) bool { return m.alive() && m.role.IsMaster() })
		if found, _ := c.foreseen("unrolled-changes", rotation.Options{}); len(found) != 1 {
			t.Errorf("a full rotation would replace the nodes, yet the findings are %+v", found)
		}
		c.goal = c.begin(c.options)
		c.finish()
	})
}

func TestAChangeAppliedInMidRotation(t *testing.T) {
	t.Run("between two runs", func(t *testing.T) {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.rotateUntil(phases.Stage)
			c.with(c.upgradeKops)
			c.settle()
			c.wantNoWrite(func() {
				c.wantStop(c.rotate(), fault.Refused, "the release of nodeup")
				c.wantStop(c.runWith(rotation.Options{Rollback: true}), fault.Refused, "the release of nodeup")
			})
			c.options.Overrides.ApplyPendingChanges = true
			c.finish()
		})
	})
	t.Run("during a roll", func(t *testing.T) {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.goal = c.goal.anyRolls()
			c.onWrite("ec2 Terminate", 1, c.upgradeKubernetes)
			c.wantStop(c.rotate(), fault.Refused, "more than the keys has changed", "the nodeup config")
			if ended := c.writes("ec2 Terminate"); len(ended) != 1 {
				t.Errorf("it went on to %v", ended)
			}
			c.wantStop(c.rotate(), fault.Refused, "never rolled", "the nodeup config")
			c.options.Overrides.ApplyPendingChanges = true
			c.finish()
		})
	})
	t.Run("of a release that kept no record", func(t *testing.T) {
		simulate(t, smallCluster(), graceful, func(c *cluster) {
			c.rotateUntil(phases.Promote)
			c.with(func() {
				var checkpoint map[string]json.RawMessage
				must(0, json.Unmarshal(c.objects[checkpointURL].data, &checkpoint))
				if checkpoint["launches"] == nil {
					t.Error("the checkpoint has no record to remove")
				}
				delete(checkpoint, "launches")
				c.put(checkpointURL, must(json.Marshal(checkpoint)))
			})
			if found, _ := c.foreseen("unrolled-changes", c.options); len(found) > 0 {
				t.Errorf("it took the keys for a change: %+v", found)
			}
			c.with(c.upgradeKops)
			c.settle()
			if found, refused := c.foreseen("unrolled-changes", c.options); refused || len(found) != 1 {
				t.Errorf("want a warning, got %+v", found)
			}
			c.finish()
		})
	})
}

func TestARotationLeavesNothingUnrolled(t *testing.T) {
	for name, options := range map[string]rotation.Options{
		"graceful": graceful, "three node rolls": {NodeRolls: 3}, "emergency": emergency,
		"service-account": only("service-account"), "encryption-key": only("encryption-key"), "kubernetes-ca": only("kubernetes-ca"),
	} {
		wantClean := func(t *testing.T, c *cluster) {
			c.settle()
			if found, refused := c.foreseen("unrolled-changes", rotation.Options{ID: "next"}); refused || len(found) > 0 {
				t.Errorf("the next rotation is refused (%t), or finds %+v", refused, found)
			}
		}
		t.Run(name, func(t *testing.T) {
			simulate(t, withEveryKindOfGroup(), options, func(c *cluster) {
				c.goal = c.goal.anyRolls()
				c.finish()
				wantClean(t, c)
			})
		})
		if options.Strategy == phases.Emergency {
			continue
		}
		t.Run(name+" rolled back", func(t *testing.T) {
			simulate(t, withEveryKindOfGroup(), options, func(c *cluster) {
				c.rotateUntil(phases.Reissue)
				c.wantDone(c.runWith(rotation.Options{Rollback: true}))
				wantClean(t, c)
			})
		})
	}
}

// withoutKubeEnv is a cloud whose launch templates were written by something other than kOps.
type withoutKubeEnv struct{ cloud.Cloud }

func (withoutKubeEnv) TemplateUserData(context.Context, cloud.Template) ([]byte, error) {
	return []byte("#!/bin/sh\n"), nil
}

func TestUserDataThatCannotBeParsedIsNamed(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		damage := func(i *invocation) { i.edges.Cloud = withoutKubeEnv{i.edges.Cloud} }
		c.wantNoWrite(func() { c.wantStop(c.rotate(damage), fault.Refused, "holds no kube_env.yaml") })
		c.rotateUntil(phases.Stage)
		c.options.Overrides.ApplyPendingChanges = true
		c.wantStop(c.rotate(damage), fault.Refused, "cannot be read: its user data holds no kube_env.yaml")
		c.finish()
	})
}

// withPools is a cluster whose NodePools have been edited.
type withPools struct {
	kube.Cluster
	edit func(*kube.NodePool)
}

func (k withPools) Karpenter(ctx context.Context) (kube.Karpenter, error) {
	karpenter, err := k.Cluster.Karpenter(ctx)
	for i := range karpenter.Pools {
		k.edit(&karpenter.Pools[i])
	}
	return karpenter, err
}

func TestTheDryRunForeseesKarpenter(t *testing.T) {
	simulate(t, withEveryKindOfGroup(), graceful, func(c *cluster) {
		editing := func(edit func(*kube.NodePool)) func(*rotation.Edges) {
			return func(edges *rotation.Edges) { edges.Kube = withPools{edges.Kube, edit} }
		}
		operators := editing(func(pool *kube.NodePool) { pool.ClassIsKops = false })
		if found, refused := c.foreseen("nodeclass-not-updated", c.options, operators); !refused || len(found) != 1 || found[0].Phase != "stage" {
			t.Errorf("with a class that no update changes: %+v", found)
		}
		applying := func(edges *rotation.Edges) {
			edges.Apply = func(context.Context) error { return errors.ErrUnsupported }
		}
		if _, refused := c.foreseen("nodeclass-not-updated", c.options, operators, applying); refused {
			t.Error("an apply command can change the class, yet it is refused")
		}
		full := editing(func(pool *kube.NodePool) { pool.Limit = "nodes: 2" })
		if found, refused := c.foreseen("nodepool-at-limit", c.options, full); refused || len(found) != 1 {
			t.Errorf("with a full NodePool: %+v", found)
		}
		if found, _ := c.foreseen("nodepool-at-limit", oneRoll("1", "1"), full); len(found) > 0 {
			t.Errorf("a deleted node makes room, yet: %+v", found)
		}
		drifted := editing(func(pool *kube.NodePool) { pool.Claims[0].Drifted = "AMIDrift" })
		if found, refused := c.foreseen("unrolled-changes", c.options, drifted); !refused || !strings.Contains(found[0].Subjects[0].Reason, "AMIDrift") {
			t.Errorf("with a node on an older image: %+v", found)
		}
	})
}

// withOldKarpenter is a cluster whose Karpenter has no NodePools yet.
type withOldKarpenter struct{ kube.Cluster }

func (withOldKarpenter) Karpenter(context.Context) (kube.Karpenter, error) {
	return kube.Karpenter{APIVersions: []string{"v1alpha5"}}, nil
}

func TestAnOldKarpenterIsForeseenAndItsNodesAreCompared(t *testing.T) {
	simulate(t, withEveryKindOfGroup(), graceful, func(c *cluster) {
		old := func(edges *rotation.Edges) { edges.Kube = withOldKarpenter{edges.Kube} }
		if found, refused := c.foreseen("karpenter-old-api", c.options, old); refused || len(found) != 1 {
			t.Errorf("want a warning, got %+v", found)
		}
		c.with(c.upgradeKubernetes)
		found, _ := c.foreseen("unrolled-changes", c.options, old)
		if len(found) != 1 || !slices.ContainsFunc(found[0].Subjects, func(machine report.Subject) bool { return machine.Group == "spot" }) {
			t.Errorf("want Karpenter's nodes among them, got %+v", found)
		}
	})
}

// The masters are only minutes old, so it takes their Nodes to tell.
func TestAnEtcdManifestNewerThanItsMasterIsUnrolled(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		if found, _ := c.foreseen("unrolled-changes", c.options); len(found) > 0 {
			t.Errorf("before the change: %+v", found)
		}
		c.with(func() { c.put(etcdManifestURL, []byte("image: etcd:next")) })
		c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, "etcd's manifest "+etcdManifestURL) })
	})
}

// withApplyThatDoesMore is a Terraform with an edit of its own pending.
func withApplyThatDoesMore(c *cluster) func(*invocation) {
	return func(i *invocation) {
		apply := i.edges.Apply
		i.edges.Apply = func(ctx context.Context) error {
			c.with(func() { c.shape.kopsVersion = "1.99.0" })
			return apply(ctx)
		}
	}
}

func TestAnApplyCommandThatChangesMoreThanKeysStops(t *testing.T) {
	s := smallCluster()
	s.terraform = true
	simulate(t, s, graceful, func(c *cluster) {
		c.wantStop(c.rotate(withApplyThatDoesMore(c)), fault.Refused, "more than the keys has changed", "the launch template")
		if ended := c.writes("ec2 Terminate"); len(ended) > 0 {
			t.Errorf("it went on to %v", ended)
		}
	})
}

func TestThePlanWarnsOfClientsThatTrustOnlyTheFirstCA(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		warns := func(options rotation.Options) bool {
			return strings.Contains(strings.Join(c.preview(options).Outages, " "), "first certificate")
		}
		if !warns(graceful) || warns(only("service-account")) || warns(emergency) {
			t.Error("only a graceful rotation of kubernetes-ca has a bundle of two")
		}
	})
}
