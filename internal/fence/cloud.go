package fence

import (
	"context"

	"rotator/pkg/cloud"
)

// Cloud fences EC2, Auto Scaling and the load balancers.
func (f Fence) Cloud(account cloud.Cloud) cloud.Cloud { return fencedCloud{account, account, f} }

type cloudReader interface {
	Groups(ctx context.Context) ([]cloud.Group, error)
	Inventory(ctx context.Context) (cloud.Inventory, error)
	InventoryOf(ctx context.Context, instanceGroups []string) (cloud.Inventory, error)
	TemplateUserData(ctx context.Context, template cloud.Template) ([]byte, error)
	InstanceUserData(ctx context.Context, id string) ([]byte, error)
	Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error)
	LaunchFailure(ctx context.Context, group string) (string, error)
}

type fencedCloud struct {
	cloudReader
	writer cloud.Cloud
	fence  Fence
}

func (c fencedCloud) Detach(ctx context.Context, group string, ids []string) error {
	return c.fence.Do(func() error { return c.writer.Detach(ctx, group, ids) })
}

func (c fencedCloud) Deregister(ctx context.Context, balancer, id string) error {
	return c.fence.Do(func() error { return c.writer.Deregister(ctx, balancer, id) })
}

func (c fencedCloud) Terminate(ctx context.Context, ids []string) error {
	return c.fence.Do(func() error { return c.writer.Terminate(ctx, ids) })
}
