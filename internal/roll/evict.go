package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/wait"
)

const (
	firstEvictionRetry   = 500 * time.Millisecond
	slowestEvictionRetry = 5 * time.Second
	// One look evicts only so long and so many, so that the first machines to be empty do not wait for the last.
	evictingPerLook  = 200 * time.Millisecond
	evictionsPerLook = 512
)

// eviction is the attempts to move one pod.
type eviction struct {
	pod        kube.Pod
	accepted   bool
	refusal    error // the last answer, if it was no
	retryAt    time.Time
	retryAfter time.Duration
}

// schedule makes a pod's eviction due, unless it is done or was refused a moment ago.
func (d *drain) schedule(pod kube.Pod) {
	e := d.evictions[pod.UID]
	if e == nil {
		e = &eviction{pod: pod}
		d.evictions[pod.UID] = e
	}
	if e.accepted {
		return
	}
	if e.refusal != nil {
		d.waitFor(e)
	}
	if !time.Now().Before(e.retryAt) {
		d.due = append(d.due, e)
	}
}

func (d *drain) waitFor(refused *eviction) {
	d.waitForPod(refused.pod, refused.refusal)
	d.refused = refused.pod
}

// evict goes through workloads in parallel and through each one's pods in turn: evictions
// under one disruption budget collide, and the API server makes the loser sleep half a second.
func (r *Roller) evict(ctx context.Context, drains []*drain) error {
	var workloads []kube.Workload
	queues := map[kube.Workload][]*eviction{}
	for _, e := range nextEvictions(drains) {
		if queues[e.pod.Workload] == nil {
			workloads = append(workloads, e.pod.Workload)
		}
		queues[e.pod.Workload] = append(queues[e.pod.Workload], e)
	}
	deadline := time.Now().Add(evictingPerLook)
	err := wait.Each(ctx, workloads, func(workload kube.Workload) error {
		for _, e := range queues[workload] {
			if time.Now().After(deadline) {
				break
			}
			e.answered(r.Kube.Evict(ctx, e.pod))
			if e.refusal != nil && !errors.Is(e.refusal, kube.ErrBudget) {
				return fmt.Errorf("evicting %s: %w", e.pod, e.refusal)
			}
		}
		return nil
	})
	for _, d := range drains {
		r.noteEvictions(d)
	}
	return err
}

// nextEvictions puts first the pods that were never tried, so that no number of refusals can crowd them out.
func nextEvictions(drains []*drain) []*eviction {
	var untried, refused []*eviction
	for _, d := range drains {
		for _, e := range d.due {
			if e.refusal == nil {
				untried = append(untried, e)
			} else {
				refused = append(refused, e)
			}
		}
	}
	slices.SortStableFunc(refused, func(a, b *eviction) int { return a.retryAt.Compare(b.retryAt) })
	due := slices.Concat(untried, refused)
	return due[:min(len(due), evictionsPerLook)]
}

func (e *eviction) answered(refusal error) {
	e.accepted, e.refusal = refusal == nil, refusal
	e.retryAfter = min(max(firstEvictionRetry, e.retryAfter*3/2), slowestEvictionRetry)
	e.retryAt = time.Now().Add(e.retryAfter)
}

func (r *Roller) noteEvictions(d *drain) {
	for _, e := range d.due {
		switch {
		case e.accepted:
			r.advanced, d.refusedSince = true, time.Time{}
		case !time.Now().Before(e.retryAt): // its turn did not come
			r.busy = true
		default:
			d.waitFor(e)
			if d.refusedSince.IsZero() {
				d.refusedSince = time.Now()
			}
		}
	}
}
