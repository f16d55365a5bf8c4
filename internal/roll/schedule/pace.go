package schedule

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/kube"
	"rotator/internal/override"
)

// Pace is the operator's limits.
type Pace struct {
	MasterInterval time.Duration
	NodeInterval   time.Duration
	MaxSurge       intstr.IntOrString
	MaxUnavailable intstr.IntOrString
	Patience       time.Duration
	WaitForJobs    time.Duration // how long a drain waits for its Jobs
	ForcePods      bool
	ForcedPods     override.Names // or only these, each by its own name or its workload's
}

// Forces reports whether a pod may be evicted although it, or its work, is then lost.
func (p Pace) Forces(pod kube.Pod) bool {
	return p.ForcePods || p.ForcedPods.Cover(pod.String(), pod.Workload.Title())
}

// Surge resolves a limit on extra nodes. A percentage rounds up.
func Surge(limit intstr.IntOrString, nodes int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&limit, nodes, true) // an unreadable limit allows nothing
	return count
}

// Unavailable resolves a limit on missing nodes. A percentage rounds down, but not to none.
func Unavailable(limit intstr.IntOrString, nodes int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&limit, nodes, false)
	return max(count, min(1, Surge(limit, max(nodes, 1))))
}

// Stuck reports whether neither the budget nor the group's own limits let any node of it go.
func (g Group) Stuck(pace Pace) bool {
	return min(g.maxSurge(), Surge(pace.MaxSurge, 1)) == 0 && min(g.maxUnavailable(), Unavailable(pace.MaxUnavailable, 1)) == 0
}

func (g Group) maxSurge() int {
	if g.Limits.MaxSurge == nil {
		return math.MaxInt
	}
	return Surge(*g.Limits.MaxSurge, max(g.Desired, 1))
}

func (g Group) maxUnavailable() int {
	if g.Limits.MaxUnavailable == nil {
		return math.MaxInt
	}
	return Unavailable(*g.Limits.MaxUnavailable, g.Desired)
}
