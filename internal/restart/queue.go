package restart

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
)

const (
	// startingFor is how long a pod that is not ready counts as starting, rather than broken.
	startingFor = 2 * time.Minute
	// scaledDownAfter is how long a workload may be whole but smaller before that is taken as its new size.
	scaledDownAfter = 15 * time.Second
	budgetRetry     = 2 * time.Second

	notReadyHint = "find why that workload's new pod is not ready"
)

// queue decides when each stale pod of one workload goes. It does no I/O and reads no clock.
type queue struct {
	workload kube.Workload
	stale    map[string]bool // by UID

	next        kube.Pod
	inFlight    bool      // that pod is leaving, and its replacement is awaited
	triedAt     time.Time // when its eviction was last tried, or it was found leaving
	unanswered  bool      // that failed in a way that may still have evicted it
	readyBefore int
	wholeSince  time.Time
	retryAt     time.Time
	waitingFor  string
	hint        string
	pausing     bool // for a pod that is starting, which ends by itself
}

// finding is what a queue makes of one look.
type finding struct {
	evict       bool // its next pod may go now
	restartTook time.Duration
}

func queuesOf(pods []kube.Pod) []*queue {
	var queues []*queue
	byWorkload := map[kube.Workload]*queue{}
	for _, pod := range pods {
		if byWorkload[pod.Workload] == nil {
			byWorkload[pod.Workload] = &queue{workload: pod.Workload, stale: map[string]bool{}}
			queues = append(queues, byWorkload[pod.Workload])
		}
		byWorkload[pod.Workload].stale[pod.UID] = true
	}
	return queues
}

// look takes all of the workload's pods.
func (q *queue) look(pods []kube.Pod, now time.Time) (found finding) {
	pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return pod.Finished })
	if q.unanswered && !slices.ContainsFunc(pods, func(pod kube.Pod) bool { return pod.UID == q.next.UID && !pod.Terminating }) {
		q.answered(nil, q.triedAt)
		return found
	}
	if q.inFlight {
		if !q.replaced(pods, now) {
			return found
		}
		q.inFlight, found.restartTook = false, now.Sub(q.triedAt)
	}

	waiting := slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return !q.stale[pod.UID] })
	clear(q.stale)
	for _, pod := range waiting {
		q.stale[pod.UID] = true
	}
	if len(waiting) == 0 {
		return found
	}
	next := slices.MinFunc(waiting, func(a, b kube.Pod) int { return cmp.Compare(worth(a), worth(b)) })
	starting, isStarting := q.starting(pods, now)
	if q.pausing = isStarting && worth(next) == serving; q.pausing {
		q.waitingFor, q.hint = fmt.Sprintf("%s to be ready", starting), notReadyHint
		return found
	}
	if now.Before(q.retryAt) {
		return found
	}
	q.next, q.readyBefore, q.unanswered = next, kube.CountServing(pods), false
	q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s", next), notReadyHint
	if found.evict = !next.Terminating; next.Terminating {
		q.answered(nil, now)
	}
	return found
}

// answered takes the result of the next pod's eviction.
func (q *queue) answered(refusal error, now time.Time) {
	q.inFlight, q.triedAt, q.wholeSince = refusal == nil, now, time.Time{}
	q.unanswered = refusal != nil && !errors.Is(refusal, kube.ErrBudget)
	if refusal != nil {
		q.retryAt = now.Add(budgetRetry)
		q.waitingFor, q.hint = fmt.Sprintf("the eviction of %s (%v)", q.next, refusal), kube.HintFor(refusal)
	}
}

// replaced reports whether the evicted pod is gone and the workload is as ready as it was.
func (q *queue) replaced(pods []kube.Pod, now time.Time) bool {
	if i := slices.IndexFunc(pods, func(pod kube.Pod) bool { return pod.UID == q.next.UID }); i >= 0 {
		lingering := pods[i].Lingering()
		q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s (%v)", pods[i], lingering), lingering.Hint
		return false
	}
	q.waitingFor, q.hint = fmt.Sprintf("the replacement of %s", q.next), notReadyHint
	ready := kube.CountServing(pods)
	mayNotReturn := q.workload.Kind == kube.Bare || q.workload.Kind == kube.Job || q.next.RunsOnce
	switch {
	case ready >= q.readyBefore || mayNotReturn:
		return true
	case ready < len(pods):
		q.wholeSince = time.Time{}
	case q.wholeSince.IsZero():
		q.wholeSince = now
	}
	return !q.wholeSince.IsZero() && now.Sub(q.wholeSince) >= scaledDownAfter
}

// starting finds a replacement that an earlier run, or a drain, left on its way.
func (q *queue) starting(pods []kube.Pod, now time.Time) (kube.Pod, bool) {
	for _, pod := range pods {
		if !q.stale[pod.UID] && !pod.Ready && !pod.Terminating && now.Sub(pod.ScheduledAt) < startingFor {
			return pod, true
		}
	}
	return kube.Pod{}, false
}

const (
	leaving = iota
	idle
	serving
)

// worth orders pods so that those whose loss costs nothing go first.
func worth(pod kube.Pod) int {
	switch {
	case pod.Terminating:
		return leaving
	case !pod.Ready:
		return idle
	}
	return serving
}
