package model

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"rotator/internal/kops"
	"rotator/internal/kube"
)

const (
	deployment  = "Deployment"
	statefulSet = "StatefulSet"
	// sampledNodes is how many nodes the scheduler compares in a large cluster.
	sampledNodes = 32
	gracePeriod  = 30 * time.Second
	kubeletRetry = 2 * time.Second
)

type workload struct {
	workloadShape
	pods    []int
	ready   int // how many of them are
	deleted bool
	evicted int // by rotator, its deletions included
}

type pod struct {
	kube.Pod
	id, workload, machine int
	running               bool
	readySince            time.Time
	// stranded means evicted from a node that is out of reach. Nothing can stop it there, and no Service leads to it.
	stranded bool
	// What it read at its start, and never reads again.
	rootCAs, token, secretToken keys
}

func (w *world) deploy(s workloadShape) *workload {
	load, id := &workload{workloadShape: s}, len(w.workloads)
	w.workloads = append(w.workloads, load)
	w.tell(load.describeTo)
	if ref := (kube.Ref{Namespace: s.Namespace, Name: s.secret}); s.secret != "" && w.secret(ref) == nil {
		w.addSecret(ref)
	}
	for i := range s.replicas {
		w.addPod(id, s.Name+"-"+strconv.Itoa(i), nobody)
	}
	if s.Kind == kube.DaemonSet {
		w.startDaemonsEverywhere()
	}
	return load
}

func (w *world) startDaemonsEverywhere() {
	for _, m := range w.machines {
		if m.node.Ready {
			w.startDaemons(m)
		}
	}
}

// describeTo tells a cache of the workload's controller, budget and Service.
func (l *workload) describeTo(cache *kube.Index) {
	if l.deleted {
		return
	}
	cache.PutController(kube.Controller{
		Workload: l.Workload, Replicas: l.replicas, Critical: l.hostNetwork,
		BelongsOn: func(node kube.Node) bool { return l.belongsOn(node) },
	})
	if l.minAvailable > 0 {
		cache.PutBudget(kube.Budget{Ref: l.Ref, Selector: l.labels().AsSelectorPreValidated(), Closed: l.ready <= l.minAvailable})
	}
	if l.localService {
		cache.PutService(kube.Service{Ref: l.Ref, Selector: l.labels().AsSelectorPreValidated(), ByNodes: true, Local: true})
	}
}

func (s *workloadShape) belongsOn(node kube.Node) bool {
	if s.nodesOnly { // it tolerates every taint
		return !node.Master && (s.confinedTo == nil || s.confinedTo[node.Name])
	}
	return node.Mark != kube.Fenced
}

func (s *workloadShape) labels() labels.Set { return labels.Set{"app": s.Name} }

func (w *world) addSecret(ref kube.Ref) *tokenSecret {
	leader := w.leaderKeys()
	w.secrets = append(w.secrets, tokenSecret{Ref: ref, token: leader[serviceAccount].signs, rootCAs: leader[kubernetesCA].trusts})
	return w.secret(ref)
}

func (w *world) secret(ref kube.Ref) *tokenSecret {
	if i := slices.IndexFunc(w.secrets, func(secret tokenSecret) bool { return secret.Ref == ref }); i >= 0 {
		return &w.secrets[i]
	}
	return nil
}

func (w *world) secretOf(p *pod) *tokenSecret {
	if len(p.Secrets) == 0 {
		return nil
	}
	return w.secret(kube.Ref{Namespace: p.Namespace, Name: p.Secrets[0]})
}

func (w *world) startDaemons(m *machine) {
	runs := func(id int) bool {
		return slices.ContainsFunc(m.pods, func(pod int) bool { return w.pods[pod].workload == id })
	}
	if m.role.IsMaster() && len(m.pods) == 0 {
		w.workloads = append(w.workloads, &workload{workloadShape: workloadShape{Workload: workloadOf(kube.Static, "kube-system", m.node.Name), hostNetwork: true}})
		w.addPod(len(w.workloads)-1, "kube-apiserver-"+m.node.Name, m.id)
	}
	for id, load := range w.workloads {
		if load.Kind == kube.DaemonSet && load.belongsOn(m.node) && !load.deleted && !runs(id) {
			w.addPod(id, fmt.Sprint(load.Name, "-", len(w.pods)), m.id)
		}
	}
}

func (w *world) addPod(workload int, name string, machine int) {
	load := w.workloads[workload]
	p := &pod{id: len(w.pods), workload: workload, machine: nobody, Pod: kube.Pod{
		Ref: kube.Ref{Namespace: load.Namespace, Name: name}, UID: strconv.Itoa(len(w.pods)), Workload: load.Workload,
		HostNetwork: load.hostNetwork, ReadsRootCA: load.readsCA, HasToken: load.token,
		ServiceAccount: load.Name, Labels: load.labels(), RunsOnce: load.Kind == kube.Job, Volumes: one(load.volume),
	}}
	if load.Workload == kube.KubeletPatchSet {
		p.Labels[kube.PatchLabel] = w.patch.name
	}
	if load.Kind == kube.Bare {
		p.Workload = kube.Workload{}
	}
	if load.secret != "" {
		p.Secrets = []string{load.secret}
	}
	w.pods, load.pods = append(w.pods, p), append(load.pods, p.id)
	if machine != nobody {
		w.bind(p, w.machines[machine])
	} else if m := w.bestNode(p); m != nil {
		w.bind(p, m)
	} else {
		p.ScheduledAt, p.Trouble = w.apiTime(), "Unschedulable"
		w.unscheduled = append(w.unscheduled, p.id)
		w.podChanged(p)
	}
}

func (w *world) takesPods(m *machine) bool {
	schedulable := m.node.Ready && (m.node.Mark <= kube.Avoided || m.node.Uncordoned) && !m.retiring
	return m.role == kops.Node && m.group != nobody && schedulable && len(m.pods) < w.shape.podsOnNode
}

// outranks prefers an unmarked node, then an empty one.
func (m *machine) outranks(other *machine) bool {
	if m.node.Mark != other.node.Mark {
		return m.node.Mark < other.node.Mark
	}
	return len(m.pods) < len(other.pods)
}

// bestNode is the scheduler. It returns nil if there is no room.
func (w *world) bestNode(p *pod) (best *machine) {
	compared, start := 0, w.chance(p.id, len(w.machines))
	for i := range w.machines {
		m := w.machines[(start+i)%len(w.machines)]
		if !w.takesPods(m) {
			continue
		}
		if best == nil || m.outranks(best) {
			best = m
		}
		compared++
		if compared >= sampledNodes && best.node.Mark == kube.Unmarked {
			break
		}
	}
	return best
}

func (w *world) scheduleWaiting() {
	for len(w.unscheduled) > 0 {
		if p := w.pods[w.unscheduled[0]]; p != nil {
			m := w.bestNode(p)
			if m == nil {
				return
			}
			w.bind(p, m)
		}
		w.unscheduled = w.unscheduled[1:]
	}
}

func (w *world) bind(p *pod, m *machine) {
	p.machine, p.Node, p.ScheduledAt, p.Trouble = m.id, m.node.Name, w.apiTime(), ""
	w.attach(m, p.Volumes)
	m.pods = append(m.pods, p.id)
	w.podChanged(p)
	w.runPod(p.id)
}

func (w *world) attach(m *machine, volumes int) {
	if volumes != 0 && m.node.Name != "" {
		m.node.Volumes += volumes
		w.tell(func(cache *kube.Index) { cache.PutNode(m.node) })
	}
}

// runPod is the kubelet, which tries until it reaches an API server.
func (w *world) runPod(id int) {
	p := w.pods[id]
	if p == nil || p.Terminating || p.Finished {
		return
	}
	if !w.machines[p.machine].connected || !p.running && w.sickness.keepsFromStarting(w.workloads[p.workload]) {
		w.after(kubeletRetry, (*world).runPod, id)
		return
	}
	if !p.running {
		w.startContainers(p)
	}
	w.after(w.shape.podStart, (*world).reportReady, id)
}

// startContainers is the one moment at which a pod reads its credentials.
func (w *world) startContainers(p *pod) {
	p.running = true
	if p.Workload == kube.KubeletPatchSet {
		w.applyPatch(p)
	}
	if p.ReadsRootCA {
		p.rootCAs = w.rootCAs[slices.Index(namespaces[:], p.Namespace)]
	}
	if p.HasToken {
		issuer := w.machines[w.masters[w.chance(p.id, len(w.masters))]]
		if own := w.machines[p.machine]; own.role.IsMaster() { // its kubelet calls 127.0.0.1
			issuer = own
		}
		p.token = issuer.credentials[serviceAccount].signs
	}
	if secret := w.secretOf(p); secret != nil {
		p.rootCAs, p.secretToken = secret.rootCAs, secret.token
	}
	if runsFor := w.workloads[p.workload].runsFor; runsFor > 0 {
		w.whenAPIAnswers(runsFor, (*world).finishPod, p.id)
	}
	w.judgeTrust()
}

func (w *world) reportReady(id int) {
	switch p := w.pods[id]; {
	case p == nil:
	case !w.machines[p.machine].connected:
		w.runPod(id)
	case !p.Terminating && !p.Finished:
		w.setReady(p, true)
	}
}

func (w *world) finishPod(id int) {
	if p := w.pods[id]; p != nil {
		p.Finished, p.running = true, false
		w.setReady(p, false)
	}
}

func (w *world) setReady(p *pod, ready bool) {
	if ready && !p.Ready {
		w.workloads[p.workload].ready++
		p.ReadyAt, p.readySince = w.apiTime(), time.Now()
	} else if p.Ready && !ready {
		w.workloads[p.workload].ready--
	}
	p.Ready = ready
	w.podChanged(p)
}

func (w *world) podChanged(p *pod) { w.tell(func(cache *kube.Index) { cache.PutPod(p.Pod) }) }

func (w *world) budgetAllows(p *pod) bool {
	load := w.workloads[p.workload]
	switch {
	case load.minAvailable == 0, p.Terminating, !p.running:
		return true
	case p.Ready:
		return load.ready > load.minAvailable
	}
	return load.ready >= load.minAvailable
}

func (w *world) deletePod(p *pod) {
	if p.Terminating {
		return
	}
	p.Terminating, p.GraceEndsAt = true, w.apiTime().Add(gracePeriod)
	p.stranded = p.machine != nobody && !w.machines[p.machine].connected
	w.setReady(p, false)
	if load := w.workloads[p.workload]; load.Kind == deployment {
		w.whenAPIAnswers(0, (*world).replacePod, p.workload)
	}
	w.after(w.shape.podStop, (*world).stopPod, p.id)
}

// stopPod needs the kubelet, so a pod on a lost node goes only with its Node.
func (w *world) stopPod(id int) {
	switch p := w.pods[id]; {
	case p == nil:
	case p.machine != nobody && !p.Finished && !w.machines[p.machine].connected:
		p.stranded = true
		w.after(kubeletRetry, (*world).stopPod, id)
	default:
		w.removePod(id)
	}
}

func (w *world) replacePod(workload int) {
	w.addPod(workload, fmt.Sprint(w.workloads[workload].Name, "-", len(w.pods)), nobody)
}

func (w *world) removePod(id int) {
	p := w.pods[id]
	load := w.workloads[p.workload]
	if p.Ready {
		load.ready--
	}
	w.pods[id], load.pods = nil, without(load.pods, id)
	w.tell(func(cache *kube.Index) { cache.RemovePod(p.Pod) })
	if p.machine != nobody {
		w.machines[p.machine].pods = without(w.machines[p.machine].pods, id)
		if p.Volumes > 0 {
			w.after(w.shape.volumeDetach, func(w *world, id int) { w.attach(w.machines[id], -1) }, p.machine)
		}
	}
	switch name := p.Name; {
	case load.Kind == kube.DaemonSet:
		w.whenAPIAnswers(0, func(w *world, id int) {
			if m := w.machines[id]; m.node.Name != "" {
				w.startDaemons(m)
			}
		}, p.machine)
	case load.Kind == statefulSet:
		w.whenAPIAnswers(0, func(w *world, workload int) { w.addPod(workload, name, nobody) }, p.workload)
	case load.Kind == deployment && !p.Terminating, load.Kind == kube.Job && !p.Finished:
		w.whenAPIAnswers(0, (*world).replacePod, p.workload)
	}
	w.scheduleWaiting()
}

// needsEviction reports whether a drain has to move a pod.
func (p *pod) needsEviction() bool {
	return !p.Finished && p.Workload.Kind != kube.DaemonSet && p.Workload.Kind != kube.Static
}
