package rotation

import (
	"context"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/store"
	"rotator/pkg/cloud"
)

// fence runs a write only while the lease is surely held.
type fence func() error

func (f fence) do(write func() error) error {
	if err := f(); err != nil {
		return err
	}
	return write()
}

// around returns edges on which every write passes the fence.
func (f fence) around(edges Edges) Edges {
	edges.Store = fencedStore{edges.Store, f}
	edges.Cluster = edges.Cluster.Using(edges.Store)
	edges.Cloud = fencedCloud{edges.Cloud, f}
	edges.Kube = fencedKube{edges.Kube, f}
	edges.Kops = fencedKops{edges.Kops, f}
	if apply := edges.Apply; apply != nil {
		edges.Apply = func(ctx context.Context) error { return f.do(func() error { return apply(ctx) }) }
	}
	return edges
}

type fencedStore struct {
	store.Store
	fence
}

func (s fencedStore) Put(ctx context.Context, url string, data []byte, version string) (string, error) {
	if err := s.fence(); err != nil {
		return "", err
	}
	return s.Store.Put(ctx, url, data, version)
}

type fencedKops struct {
	kops.Tool
	fence
}

func (k fencedKops) Update(ctx context.Context, roles ...kops.Role) error {
	return k.do(func() error { return k.Tool.Update(ctx, roles...) })
}

type fencedCloud struct {
	cloud.Cloud
	fence
}

func (c fencedCloud) Detach(ctx context.Context, group string, ids []string) error {
	return c.do(func() error { return c.Cloud.Detach(ctx, group, ids) })
}

func (c fencedCloud) Deregister(ctx context.Context, balancer, id string) error {
	return c.do(func() error { return c.Cloud.Deregister(ctx, balancer, id) })
}

func (c fencedCloud) Terminate(ctx context.Context, ids []string) error {
	return c.do(func() error { return c.Cloud.Terminate(ctx, ids) })
}

type fencedKube struct {
	kube.Cluster
	fence
}

func (k fencedKube) MarkNode(ctx context.Context, name string, mark kube.NodeMark) error {
	return k.do(func() error { return k.Cluster.MarkNode(ctx, name, mark) })
}

func (k fencedKube) RetireNode(ctx context.Context, name string, restriction kube.Restriction) error {
	return k.do(func() error { return k.Cluster.RetireNode(ctx, name, restriction) })
}

func (k fencedKube) ReinstateNode(ctx context.Context, name string) error {
	return k.do(func() error { return k.Cluster.ReinstateNode(ctx, name) })
}

func (k fencedKube) DeleteNode(ctx context.Context, name string) error {
	return k.do(func() error { return k.Cluster.DeleteNode(ctx, name) })
}

func (k fencedKube) Evict(ctx context.Context, pod kube.Pod) error {
	return k.do(func() error { return k.Cluster.Evict(ctx, pod) })
}

func (k fencedKube) DeletePod(ctx context.Context, pod kube.Pod) error {
	return k.do(func() error { return k.Cluster.DeletePod(ctx, pod) })
}

func (k fencedKube) ReissueToken(ctx context.Context, secret kube.Ref) error {
	return k.do(func() error { return k.Cluster.ReissueToken(ctx, secret) })
}

func (k fencedKube) SampleToken(ctx context.Context) (string, error) {
	if err := k.fence(); err != nil {
		return "", err
	}
	return k.Cluster.SampleToken(ctx)
}

func (k fencedKube) SetAggregation(ctx context.Context, aggregation kube.Aggregation) error {
	return k.do(func() error { return k.Cluster.SetAggregation(ctx, aggregation) })
}

func (k fencedKube) Rewrite(ctx context.Context, resources []string) (int, error) {
	if err := k.fence(); err != nil {
		return 0, err
	}
	return k.Cluster.Rewrite(ctx, resources)
}

func (k fencedKube) HoldDrift(ctx context.Context, hold bool) error {
	return k.do(func() error { return k.Cluster.HoldDrift(ctx, hold) })
}

func (k fencedKube) DriftNodeClaim(ctx context.Context, node string) error {
	return k.do(func() error { return k.Cluster.DriftNodeClaim(ctx, node) })
}

func (k fencedKube) DeleteNodeClaim(ctx context.Context, node string) error {
	return k.do(func() error { return k.Cluster.DeleteNodeClaim(ctx, node) })
}
