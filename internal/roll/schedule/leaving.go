package schedule

import (
	"fmt"
	"slices"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/text"
	"rotator/internal/words"
)

var (
	noController   = kube.Refusal{Reason: "it has no controller", Hint: "move or delete it, or pass --force-pods"}
	runningJob     = kube.Refusal{Reason: "it is a running Job", Hint: "let it end, or pass --force-pods"}
	karpenterFirst = kube.Refusal{Reason: "Karpenter is about to evict another pod of its workload", Hint: "read Karpenter's log"}
)

// SeePods works out which evictions are due. If the machine seems empty it returns the Node's name: the picture
// may lack a pod that was bound just before the cordon, so SeeLivePods must be told what the API says.
func (d *Drain) SeePods(p *Picture) (confirm string) {
	node, joined := p.Cluster.NodeOf(d.Machine.ID)
	if !joined || !d.cordoned { // it may have joined this very moment
		d.empty = !joined
		return ""
	}
	pods := d.mustLeave(p, node, p.Cluster.PodsOn(node.Name))
	if len(pods) == 0 && !d.awaitsRelease(p, node) {
		return node.Name
	}
	d.seeToAll(p, pods)
	return ""
}

// SeeLivePods takes the pods that the API lists on a Node that seemed empty.
func (d *Drain) SeeLivePods(p *Picture, live []kube.Pod) {
	node, _ := p.Cluster.NodeOf(d.Machine.ID)
	pods := d.mustLeave(p, node, live)
	d.empty = len(pods) == 0
	d.seeToAll(p, pods)
}

func (d *Drain) seeToAll(p *Picture, pods []kube.Pod) {
	if len(pods) > 0 && !d.held {
		d.waitingFor, d.hint = pods[0].String()+" to leave "+d.Machine.ID, ""
	}
	for i := range pods {
		d.seeTo(p, &pods[i])
	}
}

// seeTo makes a pod's eviction due, or notes why it stays.
func (d *Drain) seeTo(p *Picture, pod *kube.Pod) {
	if pod.Terminating {
		if len(pod.Finalizers) == 0 && p.Judge.Now.Before(pod.GraceEndsAt) {
			d.podInGrace = true
		} else if !d.held {
			d.waitForPod(*pod, pod.Lingering())
		}
		return
	}
	switch tied := p.Judge.MayDrain(*pod); {
	case pod.Workload.Kind == kube.Bare && !p.Pace.Forces(*pod):
		d.waitForPod(*pod, noController)
	case p.mustFinish(*pod):
		d.waitForPod(*pod, runningJob)
		if d.jobs = append(d.jobs, *pod); d.jobsSince.IsZero() {
			d.jobsSince = p.Now
		}
	case tied != nil:
		d.waitForPod(*pod, tied)
	case d.keepsOff[pod.Workload]:
		d.waitForPod(*pod, karpenterFirst)
	case d.only == nil && d.stillGetsTraffic(p, *pod):
	default:
		d.queue(pod, p.Now)
	}
}

// mustFinish reports whether an eviction would lose a pod's work.
func (p *Picture) mustFinish(pod kube.Pod) bool { return pod.HasWorkToLose() && !p.Pace.Forces(pod) }

// stillGetsTraffic keeps a pod until its Service's load balancer has let go of the node.
// Where the node is that balancer's only target, the pod has to move first.
func (d *Drain) stillGetsTraffic(p *Picture, pod kube.Pod) bool {
	switch {
	case !p.Judge.TakesLocalTraffic(pod):
		return false
	case d.excludedAt.IsZero():
		return !p.Judge.MustMoveFirst(pod)
	}
	return p.Now.Before(d.noticedAt)
}

// awaitsRelease reports whether a load balancer or a volume still needs a node whose pods have left.
func (d *Drain) awaitsRelease(p *Picture, node kube.Node) bool {
	switch {
	case d.only != nil:
		return false
	case d.excludedAt.IsZero():
		return true
	case p.Now.Before(d.noticedAt):
		d.waitingFor, d.hint = "Services' load balancers to let go of "+d.Machine.ID, ""
		return true
	}
	attached := p.Cluster.Attached(node)
	for _, pod := range p.Cluster.PodsOn(node.Name) {
		if !pod.Finished {
			attached -= pod.Volumes
		}
	}
	// A dead kubelet unmounts nothing, and draining the only master has evicted the controller that would detach them.
	if attached <= 0 || d.isDead(p, node) || d.Machine.Role.IsMaster() && len(p.RunningMasters()) == 1 {
		return false
	}
	d.waitingFor = fmt.Sprintf("%s to be detached from %s", words.Count(attached, "volume"), d.Machine.ID)
	d.hint = "see `kubectl get volumeattachments` and the storage driver's log"
	return true
}

func (d *Drain) isDead(p *Picture, node kube.Node) bool {
	return !node.Ready && p.Now.Sub(d.readyAt) > brokenAfter
}

// mustLeave leaves out the pods that go with the machine, those that a dead kubelet would never stop,
// and those that came back in spite of the cordon and would do so after every eviction.
func (d *Drain) mustLeave(p *Picture, node kube.Node, pods []kube.Pod) []kube.Pod {
	if d.first == nil {
		d.first = make(map[string]bool, len(pods))
		for _, pod := range pods {
			d.first[pod.UID] = true
		}
	}
	if d.only != nil {
		pods = d.only(p, pods)
	}
	dead := d.isDead(p, node)
	return slices.DeleteFunc(pods, func(pod kube.Pod) bool {
		stranded := dead && (pod.Terminating || !pod.Ready)
		cameBack := !d.first[pod.UID] && !pod.RunsOnce && (pod.IgnoresCordon || p.Judge.IsTied(pod))
		return pod.GoesWithMachine() || stranded || cameBack
	})
}

// outwaitedJobs stops the roll once all these drains have waited as long as they may for Jobs.
func outwaitedJobs(p *Picture, drains []*Drain) error {
	var jobs []kube.Pod
	for _, d := range drains {
		if len(d.jobs) == 0 || p.Now.Sub(d.jobsSince) < p.Pace.WaitForJobs {
			return nil
		}
		jobs = append(jobs, d.jobs...)
	}
	if len(jobs) == 0 {
		return nil
	}
	names := words.Map(jobs, func(pod kube.Pod) string { return fmt.Sprintf("%s of %s", pod, pod.Workload.Title()) })
	return fault.Refused.Errorf("after %s, a running Job still keeps a machine from going: %s", text.Span(p.Pace.WaitForJobs), words.Some(names)).
		WithHint("let it end, raise --wait-for-jobs, or pass --force-pods to lose its work; then run the same command again")
}
