package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RewriteTrial is what the API server would make of a Rewrite.
type RewriteTrial struct {
	Refused []Obstacle
	Altered []Obstacle // a mutating webhook would change more than their metadata
	Tried   int
	Skipped int
	// Unfinished names the resources that time did not allow to be listed to their end.
	Unfinished []string
}

// Obstacle is an object or a whole resource, and what stands in the way of rewriting it.
type Obstacle struct {
	Name   string
	Reason string
}

func (o Obstacle) String() string { return o.Name + ", " + o.Reason }

// Shelf is where in etcd the objects of a resource are.
type Shelf struct {
	Resource schema.GroupResource
	Prefix   string
}

// NamedBy reports whether one of these patterns of an EncryptionConfiguration names the resource.
func (s Shelf) NamedBy(patterns []string) bool { return Coverage(patterns).Has(s.Resource) }

// Coverage is resources as an EncryptionConfiguration names them: secrets, widgets.example.com, *.apps or *.*.
type Coverage []string

// HasGroup reports whether it may name a resource of an API group.
func (c Coverage) HasGroup(group string) bool {
	return slices.ContainsFunc(c, func(pattern string) bool {
		_, patternGroup, _ := strings.Cut(pattern, ".")
		return patternGroup == "*" || patternGroup == group
	})
}

// Has reports whether it names a resource.
func (c Coverage) Has(resource schema.GroupResource) bool {
	return slices.ContainsFunc(c, func(pattern string) bool {
		name, _, _ := strings.Cut(pattern, ".")
		return (name == "*" || name == resource.Resource) && Coverage{pattern}.HasGroup(resource.Group)
	})
}
