package model

import (
	"context"
	"errors"

	"rotator/internal/kube"
)

// The world has no add-on that keeps a credential in Kubernetes.
var errNoAddons = errors.New("the world has no such object")

func (c client) Secret(context.Context, kube.Ref) (kube.Secret, bool, error) {
	return kube.Secret{}, false, nil
}

func (c client) TLSSecrets(context.Context, string) ([]kube.Secret, error) { return nil, nil }
func (c client) CABundles(context.Context) ([]kube.CABundles, error)       { return nil, nil }
func (c client) Cilium(context.Context) (kube.Cilium, error)               { return kube.Cilium{}, nil }
func (c client) TryWriteSecret(context.Context, kube.Secret) error         { return errNoAddons }
func (c client) TryWriteCABundles(context.Context, kube.CABundles) error   { return errNoAddons }
func (c client) WriteSecret(context.Context, kube.Secret) error            { return errNoAddons }
func (c client) WriteCABundles(context.Context, kube.CABundles) error      { return errNoAddons }
