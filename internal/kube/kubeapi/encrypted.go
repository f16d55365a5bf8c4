package kubeapi

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"rotator/internal/kube"
)

var (
	definitionResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	apiServiceResource = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// covered lists the resources that the patterns name, and those whose objects are stored but out of reach.
func (c *Client) covered(ctx context.Context, patterns kube.Coverage) (resources []schema.GroupVersionResource, unserved []kube.Obstacle, err error) {
	custom, aggregated, err := c.extensions(ctx, patterns)
	if err != nil {
		return nil, nil, err
	}
	defined := map[schema.GroupResource]bool{}
	for _, definition := range custom {
		resource := definition.resource()
		defined[resource] = true
		switch version := definition.rewriteVersion(); {
		case !patterns.Has(resource) || !definition.everServed():
		case version == "":
			unserved = append(unserved, kube.Obstacle{Name: resource.String(), Reason: "whose CustomResourceDefinition serves no version"})
		default:
			resources = append(resources, resource.WithVersion(version))
		}
	}

	lists, err := c.typed.Discovery().ServerPreferredResourcesWithContext(ctx)
	if partial, some := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); some {
		for version := range partial.Groups {
			if patterns.HasGroup(version.Group) && !aggregated[version] {
				return nil, nil, err
			}
		}
	} else if err != nil {
		return nil, nil, err
	}
	var builtIn []schema.GroupVersionResource
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		// An aggregated server has its own storage. events.k8s.io is a second view of core events, and rejects many of them.
		if aggregated[version] || version.Group == "events.k8s.io" {
			continue
		}
		for _, served := range list.APIResources {
			resource := version.WithResource(served.Name)
			stored := slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "update")
			if stored && patterns.Has(resource.GroupResource()) && !defined[resource.GroupResource()] {
				builtIn = append(builtIn, resource)
			}
		}
	}
	return append(builtIn, resources...), unserved, nil
}

// extensions reads what was added to the API, unless the patterns name core resources alone.
func (c *Client) extensions(ctx context.Context, patterns kube.Coverage) (custom []definition, aggregated map[schema.GroupVersion]bool, err error) {
	if !slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(strings.TrimSuffix(pattern, "."), ".") }) {
		return nil, nil, nil
	}
	if custom, err = decodeAll[definition](ctx, c, definitionResource, definitionsPerPage); err != nil {
		return nil, nil, err
	}
	services, err := decodeAll[apiService](ctx, c, apiServiceResource, definitionsPerPage)
	aggregated = map[schema.GroupVersion]bool{}
	for _, service := range services {
		aggregated[schema.GroupVersion{Group: service.Spec.Group, Version: service.Spec.Version}] = service.Spec.Service.Name != ""
	}
	return custom, aggregated, err
}

func decodeAll[T definition | apiService | karpenterObject](ctx context.Context, c *Client, resource schema.GroupVersionResource, perPage int64) (all []T, err error) {
	_, err = pages(ctx, c.dynamic.Resource(resource).List, metav1.ListOptions{Limit: perPage}, func(page *unstructured.UnstructuredList) error {
		for _, item := range page.Items {
			var decoded T
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &decoded); err != nil {
				return err
			}
			all = append(all, decoded)
		}
		return nil
	})
	return all, err
}

type apiService struct {
	Spec struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		Service struct {
			Name string `json:"name"`
		} `json:"service"`
	} `json:"spec"`
}

// definition is a CustomResourceDefinition.
type definition struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Plural string `json:"plural"`
		} `json:"names"`
		Versions []struct {
			Name    string `json:"name"`
			Served  bool   `json:"served"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (d definition) resource() schema.GroupResource {
	return schema.GroupResource{Group: d.Spec.Group, Resource: d.Spec.Names.Plural}
}

// everServed is false for a definition that can have no objects. Once established, one stays so.
func (d definition) everServed() bool {
	return slices.ContainsFunc(d.Status.Conditions, func(condition metav1.Condition) bool {
		return condition.Type == "Established" && condition.Status == metav1.ConditionTrue
	})
}

// rewriteVersion prefers the stored version: a trip through another would prune the fields that that one lacks.
func (d definition) rewriteVersion() (name string) {
	for _, version := range d.Spec.Versions {
		if version.Served && (name == "" || version.Storage) {
			name = version.Name
		}
	}
	return name
}
