// Package kubeapi is rotator's edge to Kubernetes: a client whose certificate follows the rotation, and which keeps the cache current.
package kubeapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rotator/internal/kube"
)

const (
	pageSize       = 500
	requestTimeout = time.Minute
)

// Client is the real kube.Cluster.
type Client struct {
	kube.Index

	admin    *adminTransport
	http     *http.Client
	typed    kubernetes.Interface
	watching kubernetes.Interface // with no timeout
	dynamic  dynamic.Interface

	// lifetime ends the watches, and stopFollowing the present ones.
	lifetime      context.Context
	stopFollowing func()
}

// NewClient does not connect yet. Its watches last until ctx ends.
func NewClient(ctx context.Context, endpoint kube.Endpoint) (*Client, error) {
	c := &Client{admin: &adminTransport{endpoint: endpoint}, lifetime: ctx, stopFollowing: func() {}}
	c.http = &http.Client{Transport: c.admin, Timeout: requestTimeout}
	// rotator bounds its own calls in flight, and the server's fairness does the rest.
	config := &rest.Config{Host: endpoint.Server, QPS: -1, UserAgent: "rotator", WarningHandler: rest.NoWarnings{}}
	var err error
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, c.http); err != nil {
		return nil, err
	}
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	if c.typed, err = kubernetes.NewForConfigAndClient(config, c.http); err != nil {
		return nil, err
	}
	c.watching, err = kubernetes.NewForConfigAndClient(config, &http.Client{Transport: c.admin})
	return c, err
}

// UseIdentity implements kube.Cluster.
func (c *Client) UseIdentity(identity kube.Identity) { c.admin.use(identity) }

// Now implements kube.Reader.
func (c *Client) Now(ctx context.Context) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.admin.endpoint.Server+"/version", nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return now, fmt.Errorf("the API server did not tell its time: %w", err)
	}
	return now, nil
}

// pages visits a list one page at a time, so that no more than a page is ever in
// memory, and returns the list's resource version.
func pages[L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(L) error) (string, error) {
	options.Limit = cmp.Or(options.Limit, pageSize)
	for {
		page, err := list(ctx, options)
		if err != nil {
			return "", err
		}
		if err := visit(page); err != nil {
			return "", err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		options.Continue = position.GetContinue()
		if options.Continue == "" {
			return position.GetResourceVersion(), nil
		}
	}
}

// each visits every item of a paged list. T is the pointer type of its items.
func each[T, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(T)) (string, error) {
	return pages(ctx, list, options, func(page L) error {
		return meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(T))
			return nil
		})
	})
}
