package notify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// backlog is how many notices may wait for one receiver.
const backlog = 16

var errNoTime = errors.New("it took longer than the end of the run could wait")

// Receiver is somewhere to send notices.
type Receiver struct {
	Name    string // for warnings, so never a URL
	Deliver func(context.Context, Notice) error
}

// Notifier delivers notices in order, beside the run. A receiver that fails or hangs costs a warning, and delays no other.
type Notifier struct {
	queues  []chan Notice
	sending sync.WaitGroup
	giveUp  context.CancelCauseFunc
}

// Start returns a notifier, which the caller must Close.
func Start(receivers []Receiver, warn func(message string)) *Notifier {
	n := &Notifier{}
	var ctx context.Context // not the run's, whose end is the most important thing to tell
	ctx, n.giveUp = context.WithCancelCause(context.Background())
	for _, receiver := range receivers {
		queue := make(chan Notice, backlog)
		n.queues = append(n.queues, queue)
		n.sending.Go(func() {
			for notice := range queue {
				if err := deliver(ctx, receiver, notice); err != nil {
					warn(fmt.Sprintf("%s was not told %q: %v", receiver.Name, notice.Event, err))
				}
			}
		})
	}
	return n
}

func deliver(ctx context.Context, receiver Receiver, notice Notice) error {
	if ctx.Err() == nil {
		if err := receiver.Deliver(ctx, notice); err == nil || ctx.Err() == nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Send never blocks: if a receiver is far behind, its oldest notice gives way. Calls must not overlap.
func (n *Notifier) Send(notice Notice) {
	notice.Time = time.Now().UTC().Truncate(time.Second)
	for _, queue := range n.queues {
		if len(queue) == backlog {
			select {
			case <-queue:
			default:
			}
		}
		queue <- notice
	}
}

// Close delivers what still waits, until ctx ends.
func (n *Notifier) Close(ctx context.Context) {
	defer n.giveUp(nil)
	defer context.AfterFunc(ctx, func() { n.giveUp(errNoTime) })()
	for _, queue := range n.queues {
		close(queue)
	}
	n.sending.Wait()
}
