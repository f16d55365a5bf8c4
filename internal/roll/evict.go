package roll

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"rotator/internal/kube"
	"rotator/internal/roll/schedule"
	"rotator/internal/wait"
)

const (
	// A look evicts for only so long, and only so many. That keeps the first machines to be empty from
	// waiting for the evictions of the last. Both are measured in the time between two looks.
	restsOfEvicting    = 2
	evictionsPerSecond = 5000

	// An eviction that takes longer than this has probably collided with its budget's controller, as about
	// every third of a series does. The API server then sleeps for half a second, and the roll goes on meanwhile.
	collidedAfter = 50 * time.Millisecond
	// mostOutstanding keeps an API server that is slow for other reasons from getting ever more.
	mostOutstanding = 16
)

// outstanding has the evictions whose answers a later look is to take.
type outstanding struct {
	mu      sync.Mutex
	answers map[*schedule.Eviction]chan error
	running sync.WaitGroup
}

func (r *Roller) evict(ctx context.Context, drains []*schedule.Drain) error {
	rest := r.betweenLooks()
	deadline, queues := time.Now().Add(restsOfEvicting*rest), schedule.NextEvictions(drains, int(rest.Seconds()*evictionsPerSecond))
	r.outstanding.keepOnly(queues)
	err := wait.Each(ctx, queues, func(queue []*schedule.Eviction) error {
		mayGoOn := r.judge.LeavesToBudget(schedule.PodsOf(queue))
		for _, e := range queue {
			if time.Now().After(deadline) {
				break
			}
			answered, err := r.outstanding.ask(e, mayGoOn, func() error { return r.Kube.Evict(ctx, e.Pod) })
			if !answered {
				e.Outstanding = true
				continue
			}
			if e.Answered(err, time.Now()); err != nil && !errors.Is(err, kube.ErrBudget) {
				return fmt.Errorf("evicting %s: %w", e.Pod, err)
			}
		}
		return nil
	})
	p := r.picture()
	for _, d := range drains {
		evicted, more := d.NoteEvictions(p)
		r.advanced, r.busy = r.advanced || len(evicted) > 0 || d.OnTime(p), r.busy || more
	}
	return err
}

// ask sends an eviction, unless it is on its way. Where the roll may go on without its answer, it waits only briefly.
func (o *outstanding) ask(e *schedule.Eviction, mayGoOn bool, send func() error) (answered bool, _ error) {
	o.mu.Lock()
	answer, sent := o.answers[e]
	delete(o.answers, e)
	mayGoOn = mayGoOn && len(o.answers) < mostOutstanding
	o.mu.Unlock()
	if !sent {
		answer = make(chan error, 1)
		o.running.Go(func() { answer <- send() })
	}
	if !mayGoOn || len(answer) > 0 {
		return true, <-answer
	}
	if !sent {
		select {
		case err := <-answer:
			return true, err
		case <-time.After(collidedAfter):
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answers[e] = answer
	return false, nil
}

// keepOnly forgets the answers that have come and that nobody will ask for, because the cache showed their pods leaving first.
func (o *outstanding) keepOnly(queues [][]*schedule.Eviction) {
	due := map[*schedule.Eviction]bool{}
	for _, e := range slices.Concat(queues...) {
		due[e] = true
	}
	if o.answers == nil {
		o.answers = map[*schedule.Eviction]chan error{}
	}
	maps.DeleteFunc(o.answers, func(e *schedule.Eviction, answer chan error) bool { return !due[e] && len(answer) > 0 })
}
