package kube

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Shelf is where in etcd the objects of a resource are.
type Shelf struct {
	Resource schema.GroupResource
	Prefix   string
}

// Shelves implements Reader.
func (c *Client) Shelves(ctx context.Context, patterns []string) ([]Shelf, error) {
	resources, _, err := c.covered(ctx, patterns)
	var shelves []Shelf
	for _, resource := range resources {
		if shelf := ShelfOf(resource.GroupResource()); !slices.Contains(shelves, shelf) {
			shelves = append(shelves, shelf)
		}
	}
	return shelves, err
}

// NamedBy reports whether one of these patterns of an EncryptionConfiguration names the resource.
func (s Shelf) NamedBy(patterns []string) bool { return coverage(patterns).has(s.Resource) }

// oddShelves are the built-in resources that are not stored under their own name.
var oddShelves = map[string]string{
	"endpoints": "services/endpoints", "ingresses": "ingress", "nodes": "minions", "replicationcontrollers": "controllers", "services": "services/specs",
}

// ShelfOf follows the API server, which leaves the group out for the resources that are built in.
func ShelfOf(resource schema.GroupResource) Shelf {
	if scheme.Scheme.IsGroupRegistered(resource.Group) {
		return Shelf{resource, "/registry/" + cmp.Or(oddShelves[resource.Resource], resource.Resource) + "/"}
	}
	return Shelf{resource, "/registry/" + resource.Group + "/" + resource.Resource + "/"}
}
