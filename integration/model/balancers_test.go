package model

import (
	"context"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/pkg/cloud"
)

func TestBalancerKeepsHealthyTargets(t *testing.T) {
	for size, fewest := range map[int]int{2: 1, 12: 9} {
		s := fleet(groupShape{name: "ingress", size: size, balanced: true})
		s.targetHealth, s.targetDrain, s.readLag = 20*time.Second, 30*time.Second, 5*time.Second
		simulate(t, s, oneRoll("100%", "0"), func(c *cluster) {
			ingress := c.meter("ingress")
			c.watch(func(write call) {
				if m := c.machineNamed(write.subject); write.verb == "Terminate" && m.role == kops.Node && c.targetState(m, time.Now()) != "" {
					c.violate("%v was ended before its connections had drained", m)
				}
			})
			c.finish()
			if ingress.fewestTargets < fewest {
				t.Errorf("%d targets fell to %d", size, ingress.fewestTargets)
			}
		})
	}
}

func TestReplacementsThatABalancerRefusesStopTheRoll(t *testing.T) {
	s := fleet(groupShape{name: "ingress", size: 4, balanced: true})
	simulate(t, s, oneRoll("1", "0"), func(c *cluster) {
		firstNew := len(c.machines)
		stopped := c.rotate(func(i *invocation) { i.edges.Cloud = refusingNewTargets{i.edges.Cloud, c.world, firstNew} })
		c.wantStop(stopped, fault.Failed, "load balancer")
		if launched := c.groupNamed("ingress").launched - 4; launched != 1 {
			t.Errorf("%d of 4 targets were given up", launched)
		}
	})
}

// refusingNewTargets is a cloud in which no node from a certain machine on passes a health check.
type refusingNewTargets struct {
	cloud.Cloud
	world    *world
	firstNew int
}

func (c refusingNewTargets) Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error) {
	targets, err := c.Cloud.Targets(ctx, balancer)
	c.world.with(func() {
		for id := range targets {
			if m := c.world.machineNamed(id); m.role == kops.Node && m.id >= c.firstNew {
				targets[id] = cloud.Unhealthy
			}
		}
	})
	return targets, err
}
