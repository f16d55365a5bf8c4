package wait

import (
	"context"
	"sync"

	"github.com/hashicorp/go-multierror"

	"rotator/internal/words"
)

// parallelCalls bounds the requests in flight to one service.
const parallelCalls = 16

// Each calls do for all items, several at once, and returns every failure.
func Each[T any](ctx context.Context, items []T, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	failures := make([]error, len(items))
	slots := make(chan struct{}, parallelCalls)
	var running sync.WaitGroup
	for i, item := range items {
		if ctx.Err() != nil {
			failures[i] = context.Cause(ctx)
			break
		}
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			failures[i] = do(item)
		})
	}
	running.Wait()
	all := multierror.Append(nil, failures...)
	all.ErrorFormat = func(errs []error) string { return words.Some(words.Map(errs, error.Error)) }
	return all.ErrorOrNil()
}
