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
const verdictServes = 500 * time.Millisecond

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
	kind   Kind
	judge  func() harm.Judge
	revise func(func(harm.Judge) *harm.Record)
	// serviceTurn is held across an eviction from behind a Service, which several workloads may share.
	serviceTurn chan struct{}

	// The rest paces the evictions of pods that are their workloads' only ones.
	mu           sync.Mutex
	moved        []kube.Workload // those that lost a ready pod, until one of them is whole again
	podsComeBack bool
	begun        map[string]bool // Nodes from which one has been evicted
	underWay     int
	allowed      int
	refusal      error
	askedAt      time.Time
}

// New takes the judge of the moment, and the way to revise its record.
func New(cluster kube.Cluster, kind Kind, judge func() harm.Judge, revise func(func(harm.Judge) *harm.Record)) *Judged {
	return &Judged{Cluster: cluster, kind: kind, judge: judge, revise: revise, serviceTurn: make(chan struct{}, 1), begun: map[string]bool{}}
}

// Evict implements kube.Writer.
func (c *Judged) Evict(ctx context.Context, pod kube.Pod) error {
	c.revise(func(judge harm.Judge) *harm.Record { return judge.Raised([]kube.Workload{pod.Workload}) })
	judge := c.judge()
	if judge.TakesLocalTraffic(pod) {
		c.serviceTurn <- struct{}{}
		defer func() { <-c.serviceTurn }()
	}
	if err := judge.MayEvict(pod); err != nil && !c.hasNowhereToGo(pod) {
		return err
	}
	takesDown := c.kind == Ordinary && !judge.Waives(pod.Workload) && judge.IsLastReady(pod) && !c.drainHasBegun(pod)
	if takesDown {
		if err := c.mayTakeDown(judge); err != nil {
			return err
		}
	}
	err := c.Cluster.Evict(ctx, pod)
	if err == nil {
		c.NoteEvicted(pod)
		c.revise(func(judge harm.Judge) *harm.Record { return judge.Evicted(pod) })
	}
	c.noteTry(pod, takesDown, err == nil)
	return err
}

func (c *Judged) hasNowhereToGo(pod kube.Pod) bool {
	return c.kind == OnlyMaster && slices.ContainsFunc(c.PodsOf(pod.Workload), func(other kube.Pod) bool {
		return other.Node == "" && other.Trouble != ""
	})
}

// drainHasBegun lets such a drain go on, because its pods may find room only once its node is gone.
func (c *Judged) drainHasBegun(pod kube.Pod) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	node, _ := c.Node(pod.Node)
	return c.begun[pod.Node] && node.Mark == kube.Retiring
}

func (c *Judged) mayTakeDown(judge harm.Judge) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.askedAt) >= verdictServes {
		c.podsComeBack = c.podsComeBack || slices.ContainsFunc(c.moved, judge.Whole)
		c.allowed, c.refusal = judge.MayTakeDown(c.podsComeBack)
		c.askedAt = time.Now()
	}
	if c.refusal != nil {
		return c.refusal
	}
	if c.allowed <= c.underWay {
		return kube.Refusal{Reason: "it is its workload's only pod, and others such are going first"}
	}
	c.underWay++
	return nil
}

func (c *Judged) noteTry(pod kube.Pod, takesDown, evicted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if takesDown {
		c.underWay--
	}
	if takesDown && evicted {
		c.allowed, c.begun[pod.Node] = c.allowed-1, true
	}
	if _, known := c.Controller(pod.Workload); evicted && known && pod.Serving() && !pod.GoesWithMachine() && !c.podsComeBack {
		c.moved = append(c.moved, pod.Workload)
	}
}
