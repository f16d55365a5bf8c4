package schedule

import (
	"errors"
	"slices"
	"time"

	"rotator/internal/kube"
)

const (
	firstEvictionRetry   = 500 * time.Millisecond
	slowestEvictionRetry = 5 * time.Second
)

// Eviction is the attempts to move one pod.
type Eviction struct {
	Pod kube.Pod
	// At is the time of the last attempt.
	At time.Time
	// Outstanding means that an attempt has been sent, and its answer not yet taken.
	Outstanding bool

	accepted   bool
	refusal    error // the last answer, if it was no
	retryAfter time.Duration
}

// Answered takes the result of an attempt.
func (e *Eviction) Answered(refusal error, now time.Time) {
	e.accepted, e.refusal, e.At, e.Outstanding = refusal == nil, refusal, now, false
	e.retryAfter = min(max(firstEvictionRetry, e.retryAfter*3/2), slowestEvictionRetry)
}

func (e *Eviction) retryAt() time.Time { return e.At.Add(e.retryAfter) }

// queue makes a pod's eviction due, unless it is done or was refused a moment ago.
func (d *Drain) queue(pod *kube.Pod, now time.Time) {
	e := d.evictions[pod.UID]
	if e == nil {
		e = &Eviction{Pod: *pod}
		d.evictions[pod.UID] = e
	}
	if e.accepted {
		return
	}
	if e.refusal != nil {
		d.waitFor(e)
	}
	if !now.Before(e.retryAt()) {
		d.due = append(d.due, e)
	}
}

func (d *Drain) waitFor(refused *Eviction) {
	d.waitForPod(refused.Pod, refused.refusal)
	d.refused = refused.Pod
}

// NextEvictions returns a queue for each workload. The queues may run in parallel, but each in turn:
// evictions under one disruption budget collide, and the API server makes the loser sleep half a second.
// Pods that were never tried come first, so that no number of refusals can crowd them out.
func NextEvictions(drains []*Drain, most int) [][]*Eviction {
	var untried, refused []*Eviction
	for _, d := range drains {
		for _, e := range d.due {
			if e.refusal == nil {
				untried = append(untried, e)
			} else {
				refused = append(refused, e)
			}
		}
	}
	slices.SortStableFunc(refused, func(a, b *Eviction) int { return a.retryAt().Compare(b.retryAt()) })
	due := slices.Concat(untried, refused)

	var queues [][]*Eviction
	position := map[kube.Workload]int{}
	for _, e := range due[:min(len(due), most)] {
		i, known := position[e.Pod.Workload]
		if !known {
			i, queues = len(queues), append(queues, nil)
			position[e.Pod.Workload] = i
		}
		queues[i] = append(queues[i], e)
	}
	return queues
}

// PodsOf returns the pods of a queue.
func PodsOf(queue []*Eviction) (pods []kube.Pod) {
	for _, e := range queue {
		pods = append(pods, e.Pod)
	}
	return pods
}

// NoteEvictions takes in the answers of this look. It returns the evictions that happened, and whether others are still to be tried.
func (d *Drain) NoteEvictions(p *Picture) (evicted []*Eviction, more bool) {
	evicted = d.tookEffect(p)
	for _, e := range d.due {
		switch {
		case e.accepted:
			evicted = append(evicted, e)
			d.unanswered = slices.DeleteFunc(d.unanswered, func(other *Eviction) bool { return other == e })
		case !p.Now.Before(e.retryAt()): // its turn, or its answer, has yet to come
			more = true
		default:
			d.waitFor(e)
			if d.refusedSince.IsZero() {
				d.refusedSince = p.Now
			}
		}
		mayHaveEvicted := e.Outstanding || e.refusal != nil && !errors.Is(e.refusal, kube.ErrBudget)
		if mayHaveEvicted && !slices.Contains(d.unanswered, e) {
			d.unanswered = append(d.unanswered, e)
		}
	}
	if len(evicted) > 0 {
		d.refusedSince, d.movedAt = time.Time{}, p.Now
	}
	return evicted, more
}

// tookEffect finds the evictions whose reply was lost or is late, by their pods' leaving.
func (d *Drain) tookEffect(p *Picture) (evicted []*Eviction) {
	d.unanswered = slices.DeleteFunc(d.unanswered, func(e *Eviction) bool {
		stays := slices.ContainsFunc(p.Cluster.PodsOn(e.Pod.Node), func(pod kube.Pod) bool { return pod.UID == e.Pod.UID && !pod.Terminating })
		if stays || slices.Contains(d.due, e) {
			return false
		}
		e.accepted, evicted = true, append(evicted, e)
		return true
	})
	return evicted
}
