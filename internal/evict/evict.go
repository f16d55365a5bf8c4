// Package evict puts the judge of harm before every eviction of a rotation.
package evict

import (
	"context"
	"slices"
	"sync"
	"time"

	"rotator/internal/harm"
	"rotator/internal/kube"
)

// verdictServes spares a look at every workload for each of many pods that go in one moment.
const verdictServes = time.Second

// Kind is what evictions serve.
type Kind int

// The kinds.
const (
	Ordinary Kind = iota
	// Masters go one at a time, so the workloads with one pod there go too.
	Masters
	// OnlyMaster has nowhere to send the pods that run only on masters.
	OnlyMaster
)

// Judged is a cluster whose Evict returns a kube.Refusal where the judge objects. It serves one step.
type Judged struct {
	kube.Cluster
	Kind Kind
	// Judge returns the judge, with the record of these workloads brought up to date.
	Judge func(...kube.Workload) harm.Judge

	mu           sync.Mutex
	moved        []kube.Workload // those that lost a ready pod, until one of them is whole again
	podsComeBack bool
	trying       bool            // a workload's only pod is being evicted, and none has come back yet
	begun        map[string]bool // Nodes from which a workload's only pod has been evicted
	allowedAt    time.Time
}

// Evict implements kube.Writer.
func (c *Judged) Evict(ctx context.Context, pod kube.Pod) error {
	judge := c.Judge(pod.Workload)
	if err := judge.MayEvict(pod); err != nil && !c.hasNowhereToGo(pod) {
		return err
	}
	takesDown := c.Kind == Ordinary && !judge.Waived && judge.IsLastReady(pod)
	if takesDown {
		if err := c.mayTakeDown(judge, pod); err != nil {
			return err
		}
	}
	err := c.Cluster.Evict(ctx, pod)
	if err == nil {
		c.NoteEvicted(pod)
	}
	c.noteTry(pod, takesDown, err == nil)
	return err
}

func (c *Judged) hasNowhereToGo(pod kube.Pod) bool {
	return c.Kind == OnlyMaster && slices.ContainsFunc(c.PodsOf(pod.Workload), func(other kube.Pod) bool {
		return other.Node == "" && other.Trouble != ""
	})
}

// mayTakeDown lets a drain that has begun go on, because its pods may find room only once its node is gone.
func (c *Judged) mayTakeDown(judge harm.Judge, pod kube.Pod) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if node, _ := c.Node(pod.Node); c.begun[pod.Node] && node.Mark == kube.Retiring || c.podsComeBack && time.Since(c.allowedAt) < verdictServes {
		return nil
	}
	c.podsComeBack = c.podsComeBack || slices.ContainsFunc(c.moved, judge.Whole)
	if c.trying && !c.podsComeBack {
		return kube.Refusal{Reason: "it is its workload's only pod, and another such is going first"}
	}
	if err := judge.MayTakeDown(c.podsComeBack); err != nil {
		return err
	}
	c.trying, c.allowedAt = true, time.Now()
	return nil
}

func (c *Judged) noteTry(pod kube.Pod, takesDown, evicted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trying = c.trying && !takesDown
	if !evicted {
		return
	}
	if _, replicated := c.Controller(pod.Workload); replicated && pod.Serving() && !pod.GoesWithMachine() && !c.podsComeBack {
		c.moved = append(c.moved, pod.Workload)
	}
	if takesDown {
		if c.begun == nil {
			c.begun = map[string]bool{}
		}
		c.begun[pod.Node] = true
	}
}
