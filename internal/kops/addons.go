package kops

import (
	"context"
	"errors"

	"sigs.k8s.io/yaml"

	"rotator/internal/store"
)

// AddonManifest reads what masters apply for one of kOps' own add-ons, or nil if the cluster does not have it.
// It may hold a Secret.
func (c *Cluster) AddonManifest(ctx context.Context, name string) ([]byte, error) {
	url := c.URL("addons", "bootstrap-channel.yaml")
	object, err := c.store.Get(ctx, url)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var channel document[struct {
		Addons []struct{ Name, Manifest string }
	}]
	if err := yaml.Unmarshal(object.Data, &channel); err != nil {
		return nil, unreadable(url, err)
	}
	for _, addon := range channel.Spec.Addons {
		if addon.Name == name {
			manifest, err := c.store.Get(ctx, c.URL("addons", addon.Manifest))
			return manifest.Data, err
		}
	}
	return nil, nil
}
