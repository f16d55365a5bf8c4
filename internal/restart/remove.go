package restart

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/permit"
	"rotator/internal/wait"
)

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
			state.Advanced = true
			return true
		})
		return state, nil
	})
}
