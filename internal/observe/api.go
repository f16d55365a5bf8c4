package observe

import (
	"context"
	"time"

	"rotator/internal/kube"
)

// Glance bounds a look at an API that may well be down, as in an emergency.
const Glance = 15 * time.Second

// Kubernetes is what fills the picture of the pods.
type Kubernetes interface {
	kube.Cache
	Sync(ctx context.Context) error
	Now(ctx context.Context) (time.Time, error)
	TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error)
}

// API is the picture of Nodes and pods, and how current it is.
type API struct {
	Cached
	// Synced means that Nodes and pods have been listed.
	Synced bool

	kube  Kubernetes
	ahead time.Duration // of this machine's clock
}

// NewAPI has listed nothing yet.
func NewAPI(cluster Kubernetes, machines *Machines) *API {
	return &API{Cached: Cached{cluster, machines.Ended}, kube: cluster}
}

// Sync lists Nodes and pods afresh, and reads the API server's clock.
func (a *API) Sync(ctx context.Context) error {
	if err := a.kube.Sync(ctx); err != nil {
		return err
	}
	now, err := a.kube.Now(ctx)
	if err != nil {
		return err
	}
	a.Synced, a.ahead = true, time.Until(now)
	return nil
}

// ReadClock asks the API server for its time, to the second.
func (a *API) ReadClock(ctx context.Context) (time.Time, error) { return a.kube.Now(ctx) }

// Now is the time by the API server's clock.
func (a *API) Now() time.Time { return time.Now().Add(a.ahead) }

// TokenSecretRefs names the cluster's token Secrets.
func (a *API) TokenSecretRefs(ctx context.Context) (map[kube.Ref]bool, error) {
	secrets, err := a.kube.TokenSecrets(ctx)
	refs := map[kube.Ref]bool{}
	for _, secret := range secrets {
		refs[secret.Ref] = true
	}
	return refs, err
}

// Picture is all that is known of one cluster.
type Picture struct {
	Store    *Store
	Machines *Machines
	API      *API
}
