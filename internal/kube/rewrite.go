package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"rotator/internal/exit"
	"rotator/internal/wait"
)

// Rewrite implements Writer. An update that changes nothing makes the API server
// store an object again only if it is under an old key, so it is safe to repeat.
func (c *Client) Rewrite(ctx context.Context, patterns []string) (int, error) {
	resources, err := c.covered(ctx, patterns)
	if err != nil {
		return 0, err
	}
	count := 0
	for _, resource := range resources {
		client := c.dynamic.Resource(resource)
		_, err := pages(ctx, outlastingCompaction(client), metav1.ListOptions{}, func(page *unstructured.UnstructuredList) error {
			count += len(page.Items)
			return wait.Each(ctx, page.Items, func(object unstructured.Unstructured) error {
				_, err := client.Namespace(object.GetNamespace()).Update(ctx, &object, metav1.UpdateOptions{})
				if namespaceMissing(err) && object.GetNamespace() != "" {
					return exit.Refused.Errorf("cannot rewrite %s %s, whose namespace is gone; without the old key it would break every list of them", resource.Resource, Ref{object.GetNamespace(), object.GetName()}).
						WithHint("create that namespace again, then run the same command again")
				}
				// A conflict means that someone else stored it since it was listed.
				if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
					return nil
				}
				// The server's own words could quote a value.
				return fmt.Errorf("rewriting %s %s: %s", resource.Resource, Ref{object.GetNamespace(), object.GetName()}, reasonOf(err))
			})
		})
		if err != nil {
			return count, err
		}
	}
	return count, nil
}

func namespaceMissing(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// outlastingCompaction goes on from the same key when a list's snapshot expires
// during a long rewrite. Whatever changed since was stored under the new key.
func outlastingCompaction(client dynamic.ResourceInterface) func(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return func(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
		page, err := client.List(ctx, options)
		if status, answered := errors.AsType[*apierrors.StatusError](err); answered && status.ErrStatus.Continue != "" {
			options.Continue = status.ErrStatus.Continue
			return client.List(ctx, options)
		}
		return page, err
	}
}

func reasonOf(err error) string {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return fmt.Sprintf("the API server answered %d %s; see whether an admission webhook refuses it", status.ErrStatus.Code, status.ErrStatus.Reason)
	}
	return err.Error()
}

func (c *Client) covered(ctx context.Context, patterns []string) ([]schema.GroupVersionResource, error) {
	lists, err := c.typed.Discovery().ServerPreferredResourcesWithContext(ctx)
	if partial, some := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); some {
		for version := range partial.Groups {
			if slices.ContainsFunc(patterns, func(pattern string) bool { return coversGroup(pattern, version.Group) }) {
				return nil, err
			}
		}
	} else if err != nil {
		return nil, err
	}
	var resources []schema.GroupVersionResource
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			// events.k8s.io is a second view of core events, and rejects many of them.
			stored := slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "update") && version.Group != "events.k8s.io"
			if stored && slices.ContainsFunc(patterns, func(pattern string) bool {
				name, _, _ := strings.Cut(pattern, ".")
				return (name == "*" || name == resource.Name) && coversGroup(pattern, version.Group)
			}) {
				resources = append(resources, version.WithResource(resource.Name))
			}
		}
	}
	return resources, nil
}

func coversGroup(pattern, group string) bool {
	_, patternGroup, _ := strings.Cut(pattern, ".")
	return patternGroup == "*" || patternGroup == group
}
