package model

import (
	"slices"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

func (c *cluster) rotateFor(limit time.Duration) result {
	stop := func() {}
	defer func() { stop() }()
	return c.rotate(func(i *invocation) {
		i.ctx, i.options.Timeout, stop = wait.WithTimeout(i.ctx, limit, fault.Paused.Errorf("the time is up").WithHint("run it again"))
	})
}

// judgePause checks that the cluster could stay as it is.
func (w *world) judgePause() {
	for _, g := range w.groups {
		signer := w.objects[g.configURL()].config.signerIDs[kubernetesCA]
		if g.role == kops.Node && slices.ContainsFunc(w.masters, func(id int) bool { return w.machines[id].signerIDs[kubernetesCA] != signer }) {
			w.violate("it paused where a master refuses the next machine of %v", g)
		}
	}
	for _, p := range w.pods {
		if p != nil && !p.Terminating && p.Workload.Kind != kube.Static && w.holdsRevokedToken(p) {
			w.violate("it paused while %v held a revoked token", p.Ref)
		}
	}
}

func TestATimeoutPausesOnlyAtASafePoint(t *testing.T) {
	for _, limit := range []time.Duration{7 * time.Second, 12 * time.Second, 23 * time.Second, 50 * time.Second, 2 * time.Minute} {
		t.Run(limit.String(), func(t *testing.T) {
			bothStrategies(t, smallCluster(), func(c *cluster) {
				for range 200 {
					r := c.rotateFor(limit)
					if r.err == nil {
						c.wantFinished(r)
						return
					}
					c.wantStop(r, fault.Paused)
					c.with(c.judgePause)
				}
				c.t.Fatal("short runs never finish it")
			})
		})
	}
}

func TestATimeoutDoesNotBeginAPromotionThatWouldOutlastIt(t *testing.T) {
	s := smallCluster()
	s.masterBoot = 3 * time.Minute
	simulate(t, s, graceful, func(c *cluster) {
		r := c.rotateFor(15 * time.Minute)
		c.wantStop(r, fault.Paused, "paused before promote")
		c.wantSigner(kubernetesCA, original)
		if r.took > 15*time.Minute || r.status.NextPhase != string(phases.Promote) {
			t.Errorf("after %v comes %s", r.took, r.status.NextPhase)
		}
		c.finish()
	})
}

func TestAStopInsideAPromotionSaysSo(t *testing.T) {
	simulate(t, smallCluster(), graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		c.with(func() { c.groups[0].duds = 1 })
		r := c.rotateFor(10 * time.Second)
		c.wantStop(r, fault.Failed, "master")
		c.wantSaid(r, "no node can be sure to join")
	})
}

func TestATerraformPauseKeepsDriftHeld(t *testing.T) {
	s := smallCluster()
	s.terraform, s.groups = true, append(s.groups, groupShape{name: "spot", size: 2, karpenter: true})
	simulate(t, s, graceful, func(c *cluster) {
		for range 2 {
			r := c.rotate(func(i *invocation) { i.edges.Apply = nil })
			c.wantStop(r, fault.Paused, "terraform apply")
			if c.wantSaid(r, "drift stays held"); !c.driftHeld {
				t.Fatal("the pause released Karpenter's drift")
			}
		}
		c.goal = c.goal.anyRolls()
		c.finish()
	})
}
