package kubeapi

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"rotator/internal/kube"
)

// Shelves implements kube.Reader.
func (c *Client) Shelves(ctx context.Context, patterns []string) ([]kube.Shelf, error) {
	resources, _, err := c.covered(ctx, patterns)
	var shelves []kube.Shelf
	for _, resource := range resources {
		if shelf := ShelfOf(resource.GroupResource()); !slices.Contains(shelves, shelf) {
			shelves = append(shelves, shelf)
		}
	}
	return shelves, err
}

// oddShelves are the built-in resources that are not stored under their own name.
var oddShelves = map[string]string{
	"endpoints": "services/endpoints", "ingresses": "ingress", "nodes": "minions", "replicationcontrollers": "controllers", "services": "services/specs",
}

// ShelfOf follows the API server, which leaves the group out for the resources that are built in.
func ShelfOf(resource schema.GroupResource) kube.Shelf {
	if scheme.Scheme.IsGroupRegistered(resource.Group) {
		return kube.Shelf{Resource: resource, Prefix: "/registry/" + cmp.Or(oddShelves[resource.Resource], resource.Resource) + "/"}
	}
	return kube.Shelf{Resource: resource, Prefix: "/registry/" + resource.Group + "/" + resource.Resource + "/"}
}
