package restart_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/restart"
)

const startTime = 10 * time.Second

// cluster replaces an evicted pod with one that is ready after startTime.
type cluster struct {
	kube.Index
	t       *testing.T
	refused string // a workload whose budget allows nothing

	mu        sync.Mutex
	starting  map[kube.Workload]int
	evictedAt []time.Time
}

func (c *cluster) Evict(_ context.Context, pod kube.Pod) error {
	if pod.Workload.Name == c.refused {
		return kube.ErrBudget
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.starting[pod.Workload]++; c.starting[pod.Workload] > 1 {
		c.t.Errorf("two pods of %s are down at once", pod.Workload.Name)
	}
	c.evictedAt = append(c.evictedAt, time.Now())
	c.RemovePod(pod)
	pod.UID, pod.Ready, pod.ScheduledAt = "new-"+pod.UID, false, time.Now()
	c.PutPod(pod)
	time.AfterFunc(startTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.starting[pod.Workload]--
		pod.Ready = true
		c.PutPod(pod)
	})
	return nil
}

func threeByThree(t *testing.T) *cluster {
	c := &cluster{t: t, starting: map[kube.Workload]int{}}
	for i := range 9 {
		name, workload := fmt.Sprint("pod-", i), kube.Ref{Name: fmt.Sprint("app-", i%3)}
		c.PutPod(kube.Pod{Ref: kube.Ref{Name: name}, UID: name, Ready: true, Workload: kube.Workload{Kind: "Deployment", Ref: workload}})
	}
	return c
}

func renewed(c *cluster) (count int) {
	for _, pod := range c.Pods() {
		if pod.Ready && strings.HasPrefix(pod.UID, "new-") {
			count++
		}
	}
	return count
}

func TestOneAtATimeInAWorkloadAndAllWorkloadsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := threeByThree(t), time.Now()
		err := restart.Pods(t.Context(), c, c.Pods(), restart.Options{Patience: time.Minute})
		if took := time.Since(began); err != nil || renewed(c) != 9 || took > 3*startTime+time.Second {
			t.Errorf("renewed %d pods in %v: %v", renewed(c), took, err)
		}
	})
}

func TestABudgetHoldsOnlyItsOwnWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := threeByThree(t)
		c.refused = "app-0"
		err := restart.Pods(t.Context(), c, c.Pods(), restart.Options{Patience: time.Minute})
		if err == nil || !strings.Contains(err.Error(), "pod-0") || !strings.Contains(err.Error(), "budget") || renewed(c) != 6 {
			t.Errorf("renewed %d pods: %v", renewed(c), err)
		}
	})
}

func TestAPauseWaitsForThePodsOnTheirWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := threeByThree(t)
		err := restart.Pods(t.Context(), c, c.Pods(), restart.Options{
			Patience: time.Minute,
			Permit: func(permit.Disruption) (answer permit.Answer) {
				if len(c.evictedAt) > 0 {
					answer.Stop = errors.New("paused")
				}
				return answer
			},
		})
		if fault.KindOf(err) != fault.Paused || len(c.evictedAt) != 3 || renewed(c) != 3 {
			t.Errorf("evicted %d pods and renewed %d: %v", len(c.evictedAt), renewed(c), err)
		}
	})
}

func TestAWaitForAWindowUsesNoPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, opens := threeByThree(t), time.Now().Add(time.Hour)
		var restsUntil time.Time
		var takes time.Duration
		err := restart.Pods(t.Context(), c, c.Pods(), restart.Options{
			Patience: time.Minute,
			Rest:     func(_ string, until time.Time) { restsUntil = until },
			Permit: func(d permit.Disruption) (answer permit.Answer) {
				if takes = d.Takes; time.Now().Before(opens) {
					answer.NotNow, answer.Until = "the window", opens
				}
				return answer
			},
		})
		if err != nil || renewed(c) != 9 || c.evictedAt[0].Before(opens) || !restsUntil.Equal(opens) || takes.Round(time.Second) != startTime {
			t.Errorf("renewed %d pods, expecting %v of each, after a rest until %v: %v", renewed(c), takes, restsUntil, err)
		}
	})
}
