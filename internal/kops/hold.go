package kops

import (
	"bytes"
	"context"
	"slices"

	"rotator/internal/store"
)

// heldMark changes the hash of a nodeup config and nothing else. nodeup then refuses it, and tries again for ten minutes.
const heldMark = "# rotator keeps machines from booting for a moment; its next run removes this line.\n"

// HoldBoots keeps a group's machines from booting, or lets them again. Those that run are not affected.
func (c *Cluster) HoldBoots(ctx context.Context, group InstanceGroup, hold bool) error {
	url := c.nodeupConfigURL(group)
	object, err := c.store.Get(ctx, url)
	if err != nil {
		return err
	}
	data, held := bytes.CutSuffix(object.Data, []byte(heldMark))
	if held == hold {
		return nil
	}
	if hold {
		data = slices.Concat(data, []byte(heldMark))
	}
	_, err = store.Write(ctx, c.store, url, data, object.Version)
	return err
}

func (c *Cluster) nodeupConfigURL(group InstanceGroup) string {
	return c.URL("igconfig", string(group.Role), group.Name, "nodeupconfig.yaml")
}
