package harm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/words"
)

const (
	// timeToStart is how long a workload may be down before that is taken for more than a restart.
	timeToStart = 2 * time.Minute
	// fewestDownAtOnce keeps a small cluster's workloads with one pod from going strictly in turn.
	fewestDownAtOnce = 3
)

// Shortfall is a workload with fewer ready pods than it should have.
type Shortfall struct {
	kube.Workload
	Serving, Usual int
	Cause          string // what Kubernetes says of a pod that is not ready, or ""
	overdue        bool
}

// Reason is the shortfall in words.
func (s Shortfall) Reason() string {
	text := fmt.Sprintf("%d of %d ready", s.Serving, s.Usual)
	if s.Cause != "" {
		text += " (" + s.Cause + ")"
	}
	return text
}

func (s Shortfall) String() string { return s.Title() + " has " + s.Reason() }

// usual is how many pods a workload should keep ready: the most that it has had, unless it now wants fewer.
func (j Judge) usual(workload kube.Workload) int {
	usual := j.Cluster.Serving(workload)
	if j.Record != nil {
		usual = max(usual, j.Record.Serving[workload.Title()])
	}
	if controller, known := j.Cluster.Controller(workload); known {
		return min(usual, controller.Replicas)
	}
	return usual
}

// Whole reports whether a workload has all the ready pods that it usually has.
func (j Judge) Whole(workload kube.Workload) bool {
	return j.Cluster.Serving(workload) >= j.usual(workload)
}

// Worse lists the workloads that have fewer ready pods than the record. A pod on a node that
// is not ready is left to the judgement of that node: it may well serve, and it goes with it.
func (j Judge) Worse() []Shortfall {
	if j.Record == nil || j.Waived {
		return nil
	}
	var worse []Shortfall
	for title, recorded := range j.Record.Serving {
		workload := workloadTitled(title)
		if j.Cluster.Serving(workload) >= recorded || j.Whole(workload) || j.Waives(workload) {
			continue
		}
		short, stranded, present := j.shortfall(workload, j.usual(workload))
		if _, known := j.Cluster.Controller(workload); !known && !j.Record.Owed[title] { // it may have been scaled down or deleted
			short.Usual = min(short.Usual, present)
		}
		if short.Serving+stranded < short.Usual {
			worse = append(worse, short)
		}
	}
	return byTitle(worse)
}

// Degraded lists the workloads that have fewer ready pods than they want, whatever the record says.
func (j Judge) Degraded() []Shortfall {
	var degraded []Shortfall
	for _, workload := range j.Cluster.Workloads() {
		if controller, known := j.Cluster.Controller(workload); known && j.Cluster.Serving(workload) < controller.Replicas {
			short, _, _ := j.shortfall(workload, controller.Replicas)
			degraded = append(degraded, short)
		}
	}
	return byTitle(degraded)
}

func byTitle(shortfalls []Shortfall) []Shortfall {
	slices.SortFunc(shortfalls, func(a, b Shortfall) int { return cmp.Compare(a.Title(), b.Title()) })
	return shortfalls
}

// shortfall also counts the pods that are on nodes which are not ready, and all that have not finished.
func (j Judge) shortfall(workload kube.Workload, usual int) (short Shortfall, stranded, present int) {
	short = Shortfall{Workload: workload, Serving: j.Cluster.Serving(workload), Usual: usual, overdue: true}
	for _, pod := range j.Cluster.PodsOf(workload) {
		if pod.Finished {
			continue
		}
		present++
		node, placed := j.Cluster.Node(pod.Node)
		switch {
		case pod.Serving():
		case placed && !node.Ready:
			stranded++
		case pod.Terminating:
			short.overdue = false
		default:
			short.overdue = short.overdue && j.Now.Sub(pod.ScheduledAt) > timeToStart
			short.Cause = cmp.Or(short.Cause, pod.Trouble)
		}
	}
	if present < usual {
		short.Cause = cmp.Or(short.Cause, "its controller has not made all its pods")
	}
	return short, stranded, present
}

// MayEvict returns a kube.Refusal if a workload or a Service cannot do without a pod now. A workload with no
// PodDisruptionBudget has an implied one: at most a quarter down, and never the last ready replica of several.
func (j Judge) MayEvict(pod kube.Pod) error {
	if j.Waives(pod.Workload) {
		return nil
	}
	if node, placed := j.Cluster.Node(pod.Node); placed && node.Silent && j.silenceIsCommon() {
		return kube.Refusal{Reason: "its node is one of many that have stopped reporting, and it may still serve", Hint: CommonCauseHint + "; or pass " + Override}
	}
	if !pod.Serving() {
		return nil
	}
	if !j.canLose(pod, 1) {
		short, _, _ := j.shortfall(pod.Workload, j.wanted(pod.Workload))
		return kube.Refusal{
			Reason: fmt.Sprintf("%v, and no PodDisruptionBudget that allows fewer", short),
			Hint:   "find why that workload's other pods are not ready (if they lack room, raise --max-surge), or pass " + Override,
		}
	}
	if earlier, found := j.unreadyPredecessor(pod); found {
		return kube.Refusal{
			Reason: fmt.Sprintf("its StatefulSet would not make it again while %s is not ready", earlier),
			Hint:   "mend that pod, or pass " + Override,
		}
	}
	if pod.Workload.Kind == kube.DaemonSet && !j.daemonsCanLoseOne(pod.Workload) {
		return kube.Refusal{
			Reason: pod.Workload.Title() + " lacks a ready pod on too many nodes",
			Hint:   "find why its new pods are not ready, or pass " + Override,
		}
	}
	return j.servicesCanLose(pod)
}

// LeavesToBudget reports whether these pods of one workload may be evicted without waiting for each other's answers.
// So it is where the API server keeps the count, and they have no order and are not the last.
func (j Judge) LeavesToBudget(pods []kube.Pod) bool {
	workload := pods[0].Workload
	return workload.Kind == kube.Deployment && j.Cluster.Serving(workload) > len(pods) &&
		!slices.ContainsFunc(pods, func(pod kube.Pod) bool { return len(j.Cluster.BudgetsOf(pod)) == 0 })
}

// unreadyPredecessor finds the pod for which a StatefulSet that starts its pods in order would wait.
func (j Judge) unreadyPredecessor(pod kube.Pod) (kube.Pod, bool) {
	if controller, _ := j.Cluster.Controller(pod.Workload); controller.InOrder && j.Cluster.Serving(pod.Workload) < controller.Replicas {
		for _, other := range j.Cluster.PodsOf(pod.Workload) {
			// Their names differ only in a number.
			if !other.Serving() && cmp.Or(cmp.Compare(len(other.Name), len(pod.Name)), cmp.Compare(other.Name, pod.Name)) < 0 {
				return other, true
			}
		}
	}
	return kube.Pod{}, false
}

// IsTied reports whether a pod's replacement would ask for the same node by name.
func (j Judge) IsTied(pod kube.Pod) bool {
	controller, _ := j.Cluster.Controller(pod.Workload)
	return (pod.TiedToNode || controller.NamesNode) && isReplicated(pod.Workload) && !pod.RunsOnce
}

// MayDrain returns a kube.Refusal if a pod could run nowhere once its node is gone.
func (j Judge) MayDrain(pod kube.Pod) error {
	if !pod.Serving() || !j.IsTied(pod) || j.Waives(pod.Workload) {
		return nil
	}
	reason := "it asks for that node by name, so its replacement could run nowhere"
	if slices.ContainsFunc(j.Cluster.BudgetsOf(pod), func(budget kube.Budget) bool { return budget.Closed }) {
		reason += ", and " + kube.ErrBudget.Error()
	}
	return kube.Refusal{Reason: reason, Hint: "let it choose nodes by a label that their group sets, or pass " + Override}
}

// wanted is how many replicas a workload asks for, as far as that can be told.
func (j Judge) wanted(workload kube.Workload) int {
	if controller, known := j.Cluster.Controller(workload); known {
		return controller.Replicas
	}
	return j.usual(workload)
}

// canLose reports whether the implied budget lets so many pods like this one go at once.
func (j Judge) canLose(pod kube.Pod, count int) bool {
	workload := pod.Workload
	if !isReplicated(workload) || pod.RunsOnce || j.wanted(workload) <= 1 {
		return true
	}
	return j.Cluster.Serving(workload)-count >= Floor(j.usual(workload)) || len(j.Cluster.BudgetsOf(pod)) > 0
}

func (j Judge) daemonsCanLoseOne(workload kube.Workload) bool {
	set, _ := j.Cluster.Controller(workload)
	if set.BelongsOn == nil { // it is gone
		return true
	}
	serving, lacking := 0, 0
	for _, node := range j.Cluster.Nodes() {
		if node.Ready && j.Cluster.DaemonServes(workload, node.Name) {
			serving++
		} else if node.Ready && set.BelongsOn(node) {
			lacking++
		}
	}
	return lacking-j.brokenAtStart(workload).Nodes < mayBeDown(serving+lacking)
}

// Excess picks, from pods that would all go at once, those whose workloads cannot lose so many.
func (j Judge) Excess(pods []kube.Pod) []kube.Pod {
	if j.Waived {
		return nil
	}
	going := map[kube.Workload]int{}
	for _, pod := range pods {
		if pod.Serving() {
			going[pod.Workload]++
		}
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool {
		return !pod.Serving() || j.canLose(pod, going[pod.Workload]) || j.Waives(pod.Workload)
	})
}

// IsLastReady reports whether a workload is down without this pod.
func (j Judge) IsLastReady(pod kube.Pod) bool {
	return pod.Serving() && isReplicated(pod.Workload) && !pod.RunsOnce && j.Cluster.Serving(pod.Workload) == 1
}

// MayTakeDown says how many more workloads may lose their only pod, which no budget prevents, or returns a kube.Refusal.
// Until some pod has come back that is one at a time, and then a quarter of all. Several that stay down stop it.
func (j Judge) MayTakeDown(podsComeBack bool) (int, error) {
	down := slices.DeleteFunc(j.Worse(), func(short Shortfall) bool { return short.Serving > 0 })
	overdue := slices.DeleteFunc(slices.Clone(down), func(short Shortfall) bool { return !short.overdue })
	most := 1
	if podsComeBack {
		most = fewestDownAtOnce
	}
	if podsComeBack && j.Record != nil {
		most = max(most, len(j.Record.Serving)/4)
	}
	if len(down) < most && len(overdue) <= 1 {
		return most - len(down), nil
	}
	return 0, kube.Refusal{
		Reason: "it is its workload's only pod, and " + words.Some(words.Map(down, Shortfall.String)),
		Hint:   "find why new pods are not ready, or pass " + Override,
	}
}
