package harm

import (
	"strings"

	"rotator/internal/kube"
	"rotator/internal/words"
)

// Hazard is a way in which evicting a pod will stop a rotation, or hurt.
type Hazard int

// The hazards.
const (
	ClosedBudget Hazard = iota
	SeveralBudgets
	LastReadyReplica
	UnreadyPredecessor
	RunningJob
	TiedToNode
	Finalizer
	OnlyReplica
	NotToBeEvicted
)

// Foresee says, with the particulars of each, what hazards evicting a pod has.
func (j Judge) Foresee(pod kube.Pod) map[Hazard]string {
	hazards := map[Hazard]string{}
	if finalizers := strings.Join(pod.Finalizers, ", "); finalizers != "" && !pod.RunsOnce {
		hazards[Finalizer] = "has the finalizer " + finalizers
	}
	if pod.Terminating {
		return hazards
	}
	budgets := j.Cluster.BudgetsOf(pod)
	names := words.Some(words.Map(budgets, func(budget kube.Budget) string { return budget.String() }))
	switch {
	case len(budgets) == 0 || !pod.Ready && !pod.Started: // no budget holds a pod that is pending
	case len(budgets) > 1:
		hazards[SeveralBudgets] = "is under the PodDisruptionBudgets " + names
	case budgets[0].Closed && (pod.Ready || budgets[0].KeepsUnready):
		hazards[ClosedBudget] = "is under the PodDisruptionBudget " + names
	}
	switch {
	case pod.HasWorkToLose():
		hazards[RunningJob] = "a running " + pod.Workload.Kind
	case !j.IsLastReady(pod):
	case j.wanted(pod.Workload) <= 1:
		hazards[OnlyReplica] = "the only replica of " + pod.Workload.Title()
	case len(budgets) == 0:
		hazards[LastReadyReplica] = "the only ready replica of " + pod.Workload.Title()
	}
	if earlier, found := j.unreadyPredecessor(pod); found && pod.Serving() {
		hazards[UnreadyPredecessor] = "would not be made again while " + earlier.Name + " is not ready"
	}
	if pod.Serving() && j.IsTied(pod) {
		hazards[TiedToNode] = "asks for the node " + pod.Node + " by name"
	}
	if pod.Pinned {
		hazards[NotToBeEvicted] = "annotated as not to be evicted"
	}
	return hazards
}
