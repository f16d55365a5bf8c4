package restart

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/wait"
)

// deletionsPerPermit is a fraction of a second's worth.
const deletionsPerPermit = 64

// Deleter deletes a pod, whatever its disruption budget says.
type Deleter interface {
	DeletePod(context.Context, kube.Pod) error
}

// Delete deletes these pods, and waits for none of them. It is for an emergency, in which they are broken already.
func Delete(ctx context.Context, cluster Deleter, pods []kube.Pod, options Options) error {
	var telling sync.Mutex
	for batch := range slices.Chunk(pods, deletionsPerPermit) {
		if err := options.Permit.Await(ctx, permit.Disruption{Kind: permit.DeletePod, Takes: options.takes()}, options.Rest); err != nil {
			return err
		}
		err := wait.Each(ctx, batch, func(pod kube.Pod) error {
			if err := cluster.DeletePod(ctx, pod); err != nil {
				return err
			}
			telling.Lock()
			defer telling.Unlock()
			options.tell(pod, time.Now())
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Stranded evicts pods from nodes that are not ready. It waits only until the evictions are accepted: a kubelet that is away will not confirm them.
func Stranded(ctx context.Context, cluster Evictor, pods []kube.Pod, options Options) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return pod.Terminating })
	if len(pods) == 0 {
		return nil
	}
	loop := wait.Loop{Every: time.Second, Patience: options.Patience, Report: options.Waiting, Rest: options.Rest}
	return loop.Until(ctx, func(ctx context.Context) (state wait.State, _ error) {
		if answer := options.Permit.Ask(permit.Disruption{Kind: permit.EvictPod, Takes: options.takes()}); !answer.Go() {
			return answer.State()
		}
		pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool {
			if err := cluster.Evict(ctx, pod); err != nil {
				state.For, state.Hint = fmt.Sprintf("the eviction of %s from a node that is not ready (%v)", pod, err), kube.HintFor(err)
				return false
			}
			options.tell(pod, time.Now())
			state.Advanced = true
			return true
		})
		return state, nil
	})
}
