package kubeapi

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/kube"
)

// audienceAnnotation tells the pod identity webhook which audience to give an account's tokens for STS.
const audienceAnnotation = "eks.amazonaws.com/audience"

// STSAudience implements kube.Reader.
func (c *Client) STSAudience(ctx context.Context, ref kube.Ref) (string, error) {
	account, err := c.typed.CoreV1().ServiceAccounts(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return "", ignoreGone(ref.Name, err)
	}
	return account.Annotations[audienceAnnotation], nil
}
