package observe

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"rotator/pkg/cloud"
)

type listerFunc func() error

func (f listerFunc) Inventory(context.Context) (cloud.Inventory, error) {
	return cloud.Inventory{}, f()
}

func TestWhenAListingIsMadeAgain(t *testing.T) {
	nothing := func(*Listing) {}
	for name, c := range map[string]struct {
		during, after func(*Listing)
		fails         error
		calls         int
	}{
		"a moment later":           {nothing, func(*Listing) { time.Sleep(9 * time.Second) }, nil, 1},
		"ten seconds later":        {nothing, func(*Listing) { time.Sleep(10 * time.Second) }, nil, 2},
		"after a write":            {nothing, (*Listing).Forget, nil, 2},
		"after a write meanwhile":  {(*Listing).Forget, nothing, nil, 2},
		"after a call that failed": {nothing, nothing, errors.New("throttled"), 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			listing, calls := &Listing{}, 0
			listing.Cloud = listerFunc(func() error {
				calls++
				c.during(listing)
				return c.fails
			})
			for range 2 {
				if _, err := listing.Inventory(t.Context()); !errors.Is(err, c.fails) {
					t.Errorf("%s: %v", name, err)
				}
				c.after(listing)
			}
			if calls != c.calls {
				t.Errorf("%s: the cloud was asked %d times, want %d", name, calls, c.calls)
			}
		})
	}
}
