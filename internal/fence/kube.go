package fence

import (
	"context"
	"time"

	"rotator/internal/kube"
)

// Kube fences the Kubernetes API.
func (f Fence) Kube(cluster kube.Cluster) kube.Cluster {
	return fencedKube{cluster, cluster, cluster, f}
}

type kubeReader interface {
	kube.Cache
	kube.Reader
	kube.AddonReader
	UseIdentity(kube.Identity)
	Sync(ctx context.Context) error
}

type fencedKube struct {
	kubeReader
	writer kube.Writer
	addons kube.AddonWriter
	fence  Fence
}

func (k fencedKube) MarkNode(ctx context.Context, name string, mark kube.NodeMark) error {
	return k.fence.Do(func() error { return k.writer.MarkNode(ctx, name, mark) })
}

func (k fencedKube) RetireNode(ctx context.Context, name string, restriction kube.Restriction) error {
	return k.fence.Do(func() error { return k.writer.RetireNode(ctx, name, restriction) })
}

func (k fencedKube) ReinstateNode(ctx context.Context, name string) error {
	return k.fence.Do(func() error { return k.writer.ReinstateNode(ctx, name) })
}

func (k fencedKube) DeleteNode(ctx context.Context, name string) error {
	return k.fence.Do(func() error { return k.writer.DeleteNode(ctx, name) })
}

func (k fencedKube) Evict(ctx context.Context, pod kube.Pod) error {
	return k.fence.Do(func() error { return k.writer.Evict(ctx, pod) })
}

func (k fencedKube) DeletePod(ctx context.Context, pod kube.Pod) error {
	return k.fence.Do(func() error { return k.writer.DeletePod(ctx, pod) })
}

func (k fencedKube) ReissueToken(ctx context.Context, secret kube.Ref) error {
	return k.fence.Do(func() error { return k.writer.ReissueToken(ctx, secret) })
}

func (k fencedKube) SampleToken(ctx context.Context) (string, error) {
	return Get(k.fence, func() (string, error) { return k.writer.SampleToken(ctx) })
}

func (k fencedKube) SetAggregation(ctx context.Context, aggregation kube.Aggregation) error {
	return k.fence.Do(func() error { return k.writer.SetAggregation(ctx, aggregation) })
}

func (k fencedKube) Rewrite(ctx context.Context, resources []string) (int, error) {
	return Get(k.fence, func() (int, error) { return k.writer.Rewrite(ctx, resources) })
}

func (k fencedKube) TakeEtcdKeys(ctx context.Context, instanceID string, hold time.Duration) error {
	return k.fence.Do(func() error { return k.writer.TakeEtcdKeys(ctx, instanceID, hold) })
}

func (k fencedKube) Relay(ctx context.Context, instanceID, address string, ports []int) (func(), error) {
	return Get(k.fence, func() (func(), error) { return k.writer.Relay(ctx, instanceID, address, ports) })
}

func (k fencedKube) HoldDrift(ctx context.Context, hold bool) error {
	return k.fence.Do(func() error { return k.writer.HoldDrift(ctx, hold) })
}

func (k fencedKube) DriftNodeClaim(ctx context.Context, node string) error {
	return k.fence.Do(func() error { return k.writer.DriftNodeClaim(ctx, node) })
}

func (k fencedKube) DeleteNodeClaim(ctx context.Context, node string) error {
	return k.fence.Do(func() error { return k.writer.DeleteNodeClaim(ctx, node) })
}

func (k fencedKube) WriteSecret(ctx context.Context, secret kube.Secret) error {
	return k.fence.Do(func() error { return k.addons.WriteSecret(ctx, secret) })
}

func (k fencedKube) WriteCABundles(ctx context.Context, bundles kube.CABundles) error {
	return k.fence.Do(func() error { return k.addons.WriteCABundles(ctx, bundles) })
}

func (k fencedKube) PatchKubelets(ctx context.Context, patch kube.KubeletPatch) error {
	return k.fence.Do(func() error { return k.writer.PatchKubelets(ctx, patch) })
}

func (k fencedKube) ConfineKubeletPatch(ctx context.Context, nodes []string) error {
	return k.fence.Do(func() error { return k.writer.ConfineKubeletPatch(ctx, nodes) })
}

func (k fencedKube) RemoveKubeletPatch(ctx context.Context) error {
	return k.fence.Do(func() error { return k.writer.RemoveKubeletPatch(ctx) })
}
