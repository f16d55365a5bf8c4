package model

import (
	"context"

	"rotator/internal/kube"
)

// Karpenter shows NodePools that kOps delivers, and that nothing keeps from replacing a node.
func (c client) Karpenter(ctx context.Context) (kube.Karpenter, error) {
	return ask(ctx, c, "Karpenter", func(w *world) (karpenter kube.Karpenter) {
		for _, g := range w.groups {
			if !g.karpenter {
				continue
			}
			pool := kube.NodePool{Name: g.name, Class: g.name, UserData: g.latest().data, ClassIsKops: true}
			for _, m := range w.membersOf(g, func(m *machine) bool { return m.alive() && m.booted() && !m.draining }) {
				pool.Claims = append(pool.Claims, kube.NodeClaim{InstanceID: m.instanceID})
			}
			karpenter.APIVersions, karpenter.Pools = []string{"v1"}, append(karpenter.Pools, pool)
		}
		return karpenter
	})
}

// Running shows only when machines joined, because they have no versions and no flags.
func (c client) Running(ctx context.Context) (kube.Running, error) {
	return ask(ctx, c, "Running", func(w *world) kube.Running {
		running := kube.Running{Machines: map[string]kube.RunningMachine{}}
		for _, m := range w.machines {
			running.Machines[m.instanceID] = kube.RunningMachine{JoinedAt: m.node.CreatedAt}
		}
		return running
	})
}
