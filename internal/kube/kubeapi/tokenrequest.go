package kubeapi

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/internal/fault"
	"rotator/internal/kube"
)

// RequestToken has an API server sign a token for a service account. The server may grant less time than was asked for.
func (c *Client) RequestToken(ctx context.Context, account kube.Ref, validity time.Duration) (token string, end time.Time, err error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(validity.Seconds()))}}
	granted, err := c.typed.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", end, fault.Usage.Errorf("there is no service account %s", account).
			WithHint("`kubectl -n %s create serviceaccount %s` makes it", account.Namespace, account.Name)
	case err != nil:
		return "", end, fault.Failed.Errorf("asking for a token for %s: %w", account, err).
			WithHint("a token needs a working API server; a certificate, from --user, does not")
	}
	return granted.Status.Token, granted.Status.ExpirationTimestamp.Time, nil
}
