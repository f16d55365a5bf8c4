package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// triedInFull is how many objects a trial takes as they come. After that it takes one of each resource in each namespace.
const triedInFull = 2000

// Rewrite implements kube.Writer. An update that changes nothing makes the API server
// store an object again only if it is under an old key, so it is safe to repeat.
func (c *Client) Rewrite(ctx context.Context, patterns []string) (int, error) {
	resources, unserved, err := c.covered(ctx, patterns)
	if err != nil {
		return 0, err
	}
	pass := rewritePass{client: c.dynamic, takes: func(string) bool { return true }}
	for _, resource := range resources {
		if err := pass.over(ctx, resource); err != nil {
			return pass.Tried, err
		}
	}
	refused := slices.Concat(pass.Refused, unserved)
	if len(refused) == 0 {
		return pass.Tried, nil
	}
	err = fmt.Errorf("the old encryption key stays, because these cannot be stored under the new: %s", words.Some(words.Map(refused, kube.Obstacle.String)))
	switch {
	case pass.mayPass:
		return pass.Tried, err
	case pass.orphans == len(refused):
		return pass.Tried, fault.Refused.Errorf("%w", err).WithHint("create that namespace again, then run the same command again")
	}
	return pass.Tried, fault.Failed.Errorf("%w", err).WithHint("let the API server update them, or delete them, then run the same command again")
}

// TryRewrite implements kube.Reader.
func (c *Client) TryRewrite(ctx context.Context, patterns []string, limit time.Duration) (kube.RewriteTrial, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	resources, unserved, err := c.covered(limited, patterns)
	if err != nil {
		return kube.RewriteTrial{}, err
	}
	taken, seen := 0, map[string]bool{}
	pass := rewritePass{client: c.dynamic, dryRun: []string{metav1.DryRunAll}, takes: func(place string) bool {
		first := !seen[place]
		taken, seen[place] = taken+1, true
		return first || taken <= triedInFull
	}}
	for _, resource := range resources {
		switch err := pass.over(limited, resource); {
		case limited.Err() != nil:
			pass.Unfinished = append(pass.Unfinished, resource.GroupResource().String())
		case err != nil:
			pass.Refused = append(pass.Refused, kube.Obstacle{Name: resource.GroupResource().String(), Reason: "which fails on " + err.Error()})
		}
	}
	pass.Refused = append(pass.Refused, unserved...)
	return pass.RewriteTrial, context.Cause(ctx)
}

// rewritePass updates objects without changing them, and notes each that is not shown to be stored again or gone.
type rewritePass struct {
	client dynamic.Interface
	dryRun []string
	takes  func(resourceInNamespace string) bool

	mu sync.Mutex
	kube.RewriteTrial
	orphans int  // refused because their namespace is gone
	mayPass bool // some refusal was a server's failure rather than its decision
}

func (p *rewritePass) over(ctx context.Context, resource schema.GroupVersionResource) error {
	_, err := pages(ctx, outlastingCompaction(p.client.Resource(resource)), metav1.ListOptions{Limit: largeObjectsPerPage}, func(page *unstructured.UnstructuredList) error {
		listed := len(page.Items)
		objects := slices.DeleteFunc(page.Items, func(object unstructured.Unstructured) bool {
			return !p.takes(resource.String() + object.GetNamespace())
		})
		p.Skipped += listed - len(objects)
		return wait.Each(ctx, objects, func(object unstructured.Unstructured) error { return p.update(ctx, resource, &object) })
	})
	byName := func(a, b kube.Obstacle) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(p.Refused, byName)
	slices.SortFunc(p.Altered, byName)
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return fmt.Errorf("reading %s: %s", resource.GroupResource(), reasonOf(err))
	}
	return err
}

// update returns an error only if it could not tell what became of the object.
func (p *rewritePass) update(ctx context.Context, resource schema.GroupVersionResource, listed *unstructured.Unstructured) error {
	client := p.client.Resource(resource).Namespace(listed.GetNamespace())
	stored, failure := client.Update(ctx, listed, metav1.UpdateOptions{DryRun: p.dryRun})
	status, answered := errors.AsType[*apierrors.StatusError](failure)
	if failure != nil && !answered {
		return failure
	}
	// A webhook may refuse with any code, 404 and 409 too. No webhook sees a read.
	refused := false
	if answered {
		current, err := client.Get(ctx, listed.GetName(), metav1.GetOptions{})
		if err != nil && !isGone(listed.GetName(), err) {
			return err
		}
		refused = err == nil && current.GetUID() == listed.GetUID() && current.GetResourceVersion() == listed.GetResourceVersion()
	}

	name := resource.GroupResource().String() + " " + strings.TrimPrefix(kube.Ref{Namespace: listed.GetNamespace(), Name: listed.GetName()}.String(), "/")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Tried++
	switch {
	case refused && namespaceMissing(status):
		p.orphans++
		p.Refused = append(p.Refused, kube.Obstacle{Name: name, Reason: "whose namespace is gone"})
	case refused:
		code := status.ErrStatus.Code
		p.mayPass = p.mayPass || code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusUnauthorized
		p.Refused = append(p.Refused, kube.Obstacle{Name: name, Reason: "which gets " + reasonOf(failure)})
	case failure == nil && !reflect.DeepEqual(contentOf(listed), contentOf(stored)):
		p.Altered = append(p.Altered, kube.Obstacle{Name: name, Reason: "which comes back changed"})
	}
	return nil
}

func contentOf(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "metadata")
	return content
}

func namespaceMissing(status *apierrors.StatusError) bool {
	return apierrors.IsNotFound(status) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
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

// refuser matches how an API server names what refused a request.
var refuser = regexp.MustCompile(`(?:admission |calling )webhook "[a-z0-9.-]+"|ValidatingAdmissionPolicy '[a-z0-9.-]+'|conversion webhook`)

// reasonOf leaves out the server's own words, which could quote a value.
func reasonOf(err error) string {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return err.Error()
	}
	answer := fmt.Sprintf("%d %s", status.ErrStatus.Code, http.StatusText(int(status.ErrStatus.Code)))
	if who := refuser.FindString(status.ErrStatus.Message); who != "" {
		return answer + " from " + strings.Replace(who, "calling ", "the unreachable ", 1)
	}
	return answer + " from the API server"
}
