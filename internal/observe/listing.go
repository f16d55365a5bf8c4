package observe

import (
	"context"
	"sync/atomic"
	"time"

	"rotator/pkg/cloud"
)

// listingServes is less than AWS' own answers may lag.
const listingServes = ReadLag / 2

// Lister lists every machine of the cluster.
type Lister interface {
	Inventory(ctx context.Context) (cloud.Inventory, error)
}

// Listing lets a run's steps, and its summary, share one list of the machines. None waits for another's call.
type Listing struct {
	Cloud  Lister
	latest atomic.Pointer[listed]
}

type listed struct {
	inventory cloud.Inventory
	at        time.Time
}

// Inventory asks the cloud unless the last answer still serves.
func (l *Listing) Inventory(ctx context.Context) (cloud.Inventory, error) {
	before := l.latest.Load()
	if before != nil && time.Since(before.at) < listingServes {
		return before.inventory, nil
	}
	inventory, err := l.Cloud.Inventory(ctx)
	if err == nil {
		l.latest.CompareAndSwap(before, &listed{inventory, time.Now()}) // unless a write has outdated it already
	}
	return inventory, err
}

// Forget follows a write that the next listing should show.
func (l *Listing) Forget() { l.latest.Store(&listed{}) }
