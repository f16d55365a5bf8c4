package model

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// The world objects to a master's termination while drift is free, and to an EC2 termination of Karpenter's node.
func TestKarpenter(t *testing.T) {
	s := smallCluster()
	s.groups = append(s.groups, groupShape{name: "spot", size: 3, karpenter: true})
	simulate(t, s, graceful, func(c *cluster) {
		c.rotateUntil(phases.Stage)
		c.wantSaid(c.runs[0], "drift stays held until reissue")
		time.Sleep(time.Hour)
		c.finish() // with one launch for each of its nodes
		if len(c.writes("kubernetes HoldDrift true")) == 0 {
			t.Error("drift was never held")
		}
	})
	for unavailable, request := range []string{"DriftNodeClaim", "DeleteNodeClaim"} {
		simulate(t, s, oneRoll("1", fmt.Sprint(unavailable)), func(c *cluster) {
			spot := c.meter("spot")
			c.finish()
			dipped, mayDip := spot.fewestReady < 3, unavailable > 0
			if asked := len(c.writes("kubernetes " + request)); asked != 3 || dipped != mayDip {
				t.Errorf("%d of 3 got a %s, and they came to %+v", asked, request, *spot)
			}
		})
	}
	simulate(t, s, twoRolls, func(c *cluster) {
		c.goal = c.goal.anyRolls()
		c.with(func() { c.groups[0].duds = 1 })
		c.wantStop(c.rotate(), fault.Failed, "master")
		if c.driftHeld {
			t.Error("the stop left drift held")
		}
		c.replaceByHand(func(m *machine) bool { return m.dud })
		c.finish()
	})
}

func TestKarpenterNodesThatAreHeldOrBrokenDoNotHoldUpOthers(t *testing.T) {
	const held, size = 4, 8
	s := smallCluster()
	s.groups = append(s.groups, groupShape{name: "spot", size: size, karpenter: true})
	simulate(t, s, only("leaf-certs"), func(c *cluster) {
		c.goal = c.goal.anyRolls()
		old := c.membersOf(c.groupNamed("spot"), (*machine).alive)
		forbid := func(forbidden bool) {
			c.with(func() {
				for _, m := range old[:held+1] {
					m.doNotDisrupt = forbidden
				}
			})
		}
		forbid(true)
		c.onWrite("kubernetes DriftNodeClaim", 1, func() {
			old[held].hung = true
			c.silence(old[held])
		})
		stopped := c.rotate()
		c.wantStop(stopped, fault.Failed, "Karpenter to replace 4 nodes")
		if listed := slices.DeleteFunc(stopped.status.Replaced, func(r report.Replacement) bool { return r.Group != "spot" }); len(listed) != size-held {
			t.Errorf("it lists %v as replaced", listed)
		}
		forbid(false)
		c.finish()
	})
}
