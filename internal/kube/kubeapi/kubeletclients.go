package kubeapi

import (
	"context"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

// KubeletClients implements kube.KubeletPatchReader.
func (c *Client) KubeletClients(ctx context.Context, accounts []kube.Ref) (map[kube.Ref]bool, error) {
	var mu sync.Mutex
	clients := map[kube.Ref]bool{}
	err := wait.Each(ctx, accounts, func(account kube.Ref) error {
		allowed, err := c.mayReadKubelets(ctx, account)
		mu.Lock()
		defer mu.Unlock()
		clients[account] = allowed
		return err
	})
	return clients, err
}

func (c *Client) mayReadKubelets(ctx context.Context, account kube.Ref) (bool, error) {
	for _, subresource := range []string{"metrics", "stats", "proxy", "pods"} {
		review, err := c.typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: subresource},
		}}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed {
			return err == nil, err
		}
	}
	return false, nil
}
