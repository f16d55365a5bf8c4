package model

import (
	"context"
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
)

// wantFinding checks that a plan has a finding with this code and phase, which mentions some words.
func (c *cluster) wantFinding(plan report.Plan, code string, phase phases.Name, words string) {
	c.t.Helper()
	if !slices.ContainsFunc(plan.Findings, func(f report.Finding) bool {
		return f.Code == code && f.Phase == string(phase) && strings.Contains(fmt.Sprint(f), words)
	}) {
		c.t.Fatalf("no finding %s in %s mentions %q: %+v", code, phase, words, plan.Findings)
	}
}

func (c *cluster) strictPreview(options rotation.Options) error {
	options.Strict = true
	_, err := look(c, func(ctx context.Context, edges rotation.Edges) (report.Plan, error) {
		return must(rotation.Prepare(ctx, edges, options)).Preview(ctx)
	})
	return err
}

// spotless has no finding at all.
func spotless() shape {
	s := smallCluster()
	s.discovery = false
	return s
}

func TestTheDryRunForesees(t *testing.T) {
	deploy := func(load workloadShape) func(*cluster) { return func(c *cluster) { c.deploy(load) } }
	refuse := func(verb string) func(*cluster) { return func(c *cluster) { c.sicken(sickness{refusedWrite: verb}) } }
	closed := workloadShape{Workload: workloadOf(deployment, "shop", "tight"), replicas: 2, minAvailable: 2, token: true}
	for _, test := range []struct {
		code    string
		phase   phases.Name
		subject string
		options rotation.Options
		arrange func(*cluster)
	}{
		{"closed-budget", phases.Stage, "shop/tight", twoRolls, deploy(closed)},
		{"closed-budget", phases.Reissue, "shop/tight", graceful, deploy(closed)},
		{"closed-budget", phases.Reissue, "shop/tight", only("service-account"), deploy(closed)},
		{"running-jobs", phases.Reissue, "shop/import", graceful, deploy(workloadShape{Workload: workloadOf(kube.Job, "shop", "import"), replicas: 1})},
		{"unmanaged-pods", phases.Distrust, "shop/import", only("service-account"), deploy(workloadShape{Workload: workloadOf(kube.Job, "shop", "import"), replicas: 1, token: true})},
		{"bare-pods", phases.Reissue, "shop/debug", graceful, deploy(workloadShape{Workload: workloadOf(kube.Bare, "shop", "debug"), replicas: 1})},
		{"single-replica", phases.Reissue, "shop/one", graceful, deploy(workloadShape{Workload: workloadOf(deployment, "shop", "one"), replicas: 1})},
		{"last-ready-replica", phases.Stage, "shop/db", only("leaf-certs"), func(c *cluster) { c.setReady(c.pods[c.workloadNamed("db").pods[0]], false) }},
		{"do-not-evict", phases.Reissue, "shop/db-0", graceful, func(c *cluster) { c.pods[c.workloadNamed("db").pods[0]].Pinned = true }},
		{"tied-to-node", phases.Reissue, "shop/db-0", graceful, func(c *cluster) { c.pods[c.workloadNamed("db").pods[0]].TiedToNode = true }},
		{"pod-finalizers", phases.Reissue, "example.com/kept", graceful, func(c *cluster) { c.pods[c.workloadNamed("db").pods[0]].Finalizers = []string{"example.com/kept"} }},
		{"write-refused", phases.Stage, "cordoning the Node", graceful, refuse("MarkNode")},
		{"write-refused", phases.Reissue, "evicting the pod shop/web", graceful, refuse("Evict")},
		{"write-refused", phases.Reissue, "shop/db-token", only("service-account"), refuse("ReissueToken")},
		{"write-refused", phases.Reissue, "rotator-signer-probe", graceful, refuse("SampleToken")},
		{"write-refused", phases.Stage, "NodePools", graceful, refuse("HoldDrift")},
		{"write-refused", phases.Masters, "deleting the Node", emergency, refuse("DeleteNode")},
		{"write-refused", phases.Pods, "deleting the pod", rotation.Options{Strategy: phases.Emergency, Only: []string{"service-account"}}, refuse("DeletePod")},
		{"write-refused", phases.Distrust, "extension-apiserver-authentication", graceful, refuse("SetAggregation")},
	} {
		t.Run(test.code+" of "+test.subject, func(t *testing.T) {
			simulate(t, spotless(), test.options, func(c *cluster) {
				if err := c.strictPreview(c.options); err != nil {
					t.Fatalf("before anything was wrong: %v", err)
				}
				c.with(func() { test.arrange(c) })
				time.Sleep(time.Minute)
				c.wantFinding(c.preview(c.options), test.code, test.phase, test.subject)
				if err := c.strictPreview(c.options); fault.KindOf(err) != fault.Refused {
					t.Errorf("a strict dry run said: %v", err)
				}
				c.options.Strict = true
				c.wantNoWrite(func() { c.wantStop(c.rotate(), fault.Refused, test.subject, "--strict") })
			})
		})
	}
}

func TestTheDryRunForeseesABalancersOnlyTarget(t *testing.T) {
	s := spotless()
	s.groups = append(s.groups, groupShape{name: "ingress", size: 1, balanced: true})
	simulate(t, s, graceful, func(c *cluster) {
		c.wantFinding(c.preview(c.options), "only-target", phases.Reissue, "targets-ingress")
	})
}

func TestStrictLetsThroughWhatAnOverrideAccepts(t *testing.T) {
	s, options := spotless(), rotation.Options{Strict: true, Overrides: rotation.Overrides{ForcePods: true}}
	s.workloads = append(s.workloads, workloadShape{Workload: workloadOf(kube.Job, "shop", "import"), replicas: 1})
	simulate(t, s, options, func(c *cluster) { c.wantSaid(c.finish(), "running Jobs will be evicted") })
}

func TestARotationOfNoCAPrunesOneThatWasDistrustedEarlier(t *testing.T) {
	simulate(t, spotless(), only("kubernetes-ca"), func(c *cluster) {
		c.finish()
		leaveBehind := func() { c.with(func() { c.aggregation.clients |= original }) }
		leaveBehind()
		c.options = rotation.Options{ID: "next", Only: []string{"tokens"}}
		c.goal = c.begin(c.options)
		if c.finish(); c.aggregation.clients.has(original) {
			t.Error("aggregated servers still accept the first CA")
		}
		leaveBehind()
		if _, err := look(c, rotation.Verify); fault.KindOf(err) != fault.Refused {
			t.Errorf("with it back, verify said: %v", err)
		}
	})
}
