package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"rotator/internal/kube"
)

func (c client) MarkNode(ctx context.Context, name string, mark kube.NodeMark) error {
	return c.change(ctx, "MarkNode", name+" "+strconv.Itoa(int(mark)), func(w *world) {
		if m := w.machineNamed(name); m.node.Name != "" && (m.node.Mark != kube.Retiring || mark == kube.Retiring) {
			w.markNode(m, mark, kube.Restriction{Cordon: mark == kube.Retiring, Exclude: mark == kube.Retiring})
		}
	})
}

func (c client) RetireNode(ctx context.Context, name string, restriction kube.Restriction) error {
	return c.change(ctx, "RetireNode", fmt.Sprintf("%s %+v", name, restriction), func(w *world) {
		if m := w.machineNamed(name); m.node.Name != "" {
			w.markNode(m, kube.Retiring, restriction)
		}
	})
}

func (w *world) markNode(m *machine, mark kube.NodeMark, restriction kube.Restriction) {
	if mark == kube.Retiring && m.node.Mark != mark {
		m.retiredAt = time.Now()
	}
	if restriction.Exclude != m.node.Excluded {
		m.exclusionChangedAt = time.Now()
	}
	m.node.Mark, m.node.Uncordoned, m.node.Excluded = mark, mark == kube.Retiring && !restriction.Cordon, restriction.Exclude
	w.nodeChanged(m)
}

func (c client) ReinstateNode(ctx context.Context, name string) error {
	return c.change(ctx, "ReinstateNode", name, func(w *world) {
		if m := w.machineNamed(name); m.node.Mark == kube.Retiring {
			w.markNode(m, kube.Avoided, kube.Restriction{})
		}
	})
}

func (c client) DeleteNode(ctx context.Context, name string) error {
	return c.change(ctx, "DeleteNode", name, func(w *world) {
		m := w.machineNamed(name)
		if m.alive() {
			w.violate("the Node of %v was deleted while it ran", m)
		}
		w.removeNode(m.id)
	})
}

func (c client) Evict(ctx context.Context, seen kube.Pod) error {
	return c.request(ctx, "Evict", seen.Name, writes, func(w *world) error {
		p := w.podOf(seen)
		if p != nil && !w.budgetAllows(p) {
			return kube.ErrBudget
		}
		w.removeForRotator(p)
		return nil
	})
}

func (c client) DeletePod(ctx context.Context, seen kube.Pod) error {
	return c.change(ctx, "DeletePod", seen.Name, func(w *world) {
		p := w.podOf(seen)
		if w.rules.graceful && p != nil && !w.budgetAllows(p) && !w.holdsRevokedToken(p) {
			w.violate("%v was deleted against its disruption budget", p.Ref)
		}
		w.removeForRotator(p)
	})
}

func (w *world) removeForRotator(p *pod) {
	if p != nil && !p.Terminating {
		w.workloads[p.workload].evicted++
		w.deletePod(p)
	}
}

func (c client) ReissueToken(ctx context.Context, ref kube.Ref) error {
	return c.change(ctx, "ReissueToken", ref.Name, func(w *world) {
		if secret := w.secret(ref); secret != nil {
			w.judgeReissue(secret)
			secret.token = 0
			w.after(w.shape.publish, (*world).publishIn, slices.Index(namespaces[:], ref.Namespace))
		}
	})
}

func (c client) SampleToken(ctx context.Context) (token string, err error) {
	err = c.request(ctx, "SampleToken", "", writes, func(w *world) error {
		leader := w.leaderKeys()
		if leader == nil {
			return errors.New("no controller manager filled the sample Secret")
		}
		token = keyOf(serviceAccount, leader[serviceAccount].signs).token("kube-system:default")
		return nil
	})
	return unless(err, token)
}

func (c client) SetAggregation(ctx context.Context, next kube.Aggregation) error {
	return c.request(ctx, "SetAggregation", "", writes, func(w *world) error {
		if next.Version != strconv.Itoa(w.aggregation.version) {
			return errors.New("the ConfigMap has been modified")
		}
		w.aggregation = aggregation{keysIn(kubernetesCA, next.ClientCAs), keysIn(aggregatorCA, next.RequestHeaderCAs), w.aggregation.version + 1}
		w.mergeAggregation()
		return nil
	})
}

// Rewrite goes through the balancer, so each server writes some of the objects.
func (c client) Rewrite(ctx context.Context, resources []string) (int, error) {
	return unless(c.request(ctx, "Rewrite", "", writes, func(w *world) error {
		if !slices.Contains(resources, "secrets") {
			return nil
		}
		var written keys
		for _, id := range w.masters {
			held := w.machines[id].credentials[encryptionKey]
			if !held.trusts.has(w.encrypted) {
				return errors.New("an API server cannot decrypt a Secret")
			}
			written |= held.signs
		}
		w.encrypted = written
		return nil
	}), 1)
}

func (c client) HoldDrift(ctx context.Context, hold bool) error {
	if !slices.ContainsFunc(c.world.shape.groups, func(g groupShape) bool { return g.karpenter }) {
		return c.request(ctx, "HoldDrift", "", reads, func(*world) error { return nil })
	}
	return c.change(ctx, "HoldDrift", strconv.FormatBool(hold), func(w *world) {
		w.driftHeld = hold
		for _, g := range w.groups {
			w.after(w.shape.launch, (*world).resize, g.id)
		}
	})
}

func (c client) DriftNodeClaim(ctx context.Context, node string) error {
	return c.change(ctx, "DriftNodeClaim", node, func(w *world) {
		if m := w.machineNamed(node); m.node.NodePool != "" {
			m.markedDrifted = true
			w.after(w.shape.launch, (*world).resize, m.group)
		}
	})
}

func (c client) DeleteNodeClaim(ctx context.Context, node string) error {
	return c.change(ctx, "DeleteNodeClaim", node, func(w *world) {
		if m := w.machineNamed(node); m.node.NodePool != "" {
			w.deleteClaim(m)
		}
	})
}
