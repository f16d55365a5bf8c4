package model

import (
	"slices"
	"time"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

// The second invariant: rotator takes away only what has a working replacement.
// The world counts for itself, and knows nothing of how rotator judges.

// balancerLag is how long a Service's load balancer takes to follow a change of its targets.
const balancerLag = 25 * time.Second

// standingOfAll is what serves at one moment.
type standingOfAll struct {
	pods    []int // ready, by workload
	jobs    int   // running
	cutOff  int   // pods that run on nodes which Kubernetes shows as failing together
	targets []int // by workload, for those behind a load balancer
	nodes   []int // by group: those that run their pods, even if they are cut off
	alive   []*machine
}

func (w *world) standingOfAll() (s standingOfAll) {
	if !w.rules.graceful || w.rules.large {
		return s
	}
	for _, load := range w.workloads {
		s.pods, s.targets = append(s.pods, load.ready), append(s.targets, w.targetsOf(load))
		if w.sickness.nodesCutOff && time.Now().After(w.sickness.knownAt) {
			s.cutOff += w.countPods(load, func(p *pod) bool {
				return p.running && !p.Terminating && p.Workload.Kind != kube.DaemonSet && w.machines[p.machine].role == kops.Node && w.machines[p.machine].node.Mark != kube.Retiring
			})
		}
		if load.Kind == kube.Job {
			s.jobs += w.countPods(load, func(p *pod) bool {
				return !p.Finished && !p.Terminating && p.machine != nobody && w.machines[p.machine].up()
			})
		}
	}
	for _, g := range w.groups {
		s.nodes = append(s.nodes, len(w.membersOf(g, w.works)))
		s.alive = append(s.alive, w.membersOf(g, (*machine).up)...)
	}
	return s
}

func (w *world) countPods(load *workload, matches func(*pod) bool) (count int) {
	for _, id := range load.pods {
		count += one(matches(w.pods[id]))
	}
	return count
}

// works reports whether a machine has joined and runs every DaemonSet that the network needs.
func (w *world) works(m *machine) bool {
	if !m.up() || m.node.Name == "" {
		return false
	}
	return !slices.ContainsFunc(m.pods, func(id int) bool {
		p := w.pods[id]
		return p.Workload.Kind == kube.DaemonSet && p.HostNetwork && !p.running && p.Workload != kube.KubeletPatchSet
	})
}

// targetsOf counts the pods that a load balancer uses and will go on using.
func (w *world) targetsOf(load *workload) int {
	if !load.localService {
		return 0
	}
	return w.countPods(load, func(p *pod) bool {
		return p.Ready && time.Since(p.readySince) >= balancerLag && w.machines[p.machine].up() && !w.machines[p.machine].node.Excluded
	})
}

// judgeHarm checks what one write took away.
func (w *world) judgeHarm(c call, before standingOfAll) {
	after := w.standingOfAll()
	if after.pods == nil {
		return
	}
	for i, load := range w.workloads[:len(before.pods)] {
		replicated := load.Kind == deployment || load.Kind == statefulSet
		floor := max(1, load.replicas-max(1, load.replicas/4))
		if replicated && load.replicas > 1 && load.minAvailable == 0 && after.pods[i] < min(before.pods[i], floor) {
			w.violate("%q left %d of %d pods of %v ready", c, after.pods[i], load.replicas, load.Ref)
		}
		if load.replicas != 1 && before.targets[i] > 0 && after.targets[i] == 0 {
			w.violate("%q left the load balancer of %v no target", c, load.Ref)
		}
	}
	if after.cutOff < before.cutOff && c.verb == "Evict" {
		w.violate("%q gave up a pod that still ran, with no node to replace it on", c)
	}
	if after.jobs < before.jobs && !w.rules.forcePods {
		w.violate("%q ended a running Job", c)
	}
	for _, m := range before.alive {
		if !m.alive() && m.role == kops.Node {
			w.judgeLoss(m, before.nodes[m.group], after.nodes[m.group])
		}
	}
}

// judgeLoss checks the end of a node that was up.
func (w *world) judgeLoss(m *machine, before, after int) {
	g := w.groups[m.group]
	sick := w.sickness.nodesCutOff || w.sickness.daemonsBroken || len(w.sickness.cutOff) > 0
	// In a sound cluster machines die and groups grow between a drain's start and its end.
	begunInGoodFaith := m.node.Mark == kube.Retiring && m.retiredAt.Before(w.sickness.knownAt)
	if sick && !begunInGoodFaith && after < before && after < g.desired-one(w.rules.mayDip) {
		w.violate("%v was ended with no working replacement, which left %d of %d", m, after, g.desired)
	}
	if m.node.Ready && m.node.Volumes > 0 {
		w.violate("%v was ended with a volume attached", m)
	}
	balanced := slices.ContainsFunc(w.workloads, func(load *workload) bool { return load.localService })
	if balanced && m.node.Name != "" && (!m.node.Excluded || time.Since(m.exclusionChangedAt) < balancerLag) {
		w.violate("%v was ended before Services' load balancers had let go of it", m)
	}
}
