package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/text"
	"rotator/internal/words"
)

var (
	noController = kube.Refusal{Reason: "it has no controller", Hint: "move or delete it, or pass --force-pods"}
	runningJob   = kube.Refusal{Reason: "it is a running Job", Hint: "let it end, or pass --force-pods"}
)

// findPods notes whether the machine is empty, and otherwise which evictions are due.
func (r *Roller) findPods(ctx context.Context, d *drain) error {
	node, joined := r.Kube.NodeOf(d.machine.ID)
	if !joined || !d.cordoned { // it may have joined this very moment
		d.empty = !joined
		return nil
	}
	pods := r.mustLeave(d, node, r.Kube.PodsOn(node.Name))
	if len(pods) == 0 && !r.awaitsRelease(d, node) {
		// The cache may lack a pod that was bound just before the cordon.
		live, err := r.Kube.LivePodsOn(ctx, node.Name)
		if err != nil {
			return err
		}
		pods = r.mustLeave(d, node, live)
		d.empty = len(pods) == 0
	}
	if len(pods) > 0 && !d.held {
		d.waitingFor, d.hint = fmt.Sprintf("%s to leave %s", pods[0], d.machine.ID), ""
	}
	for _, pod := range pods {
		r.seeTo(d, pod)
	}
	return nil
}

// seeTo schedules a pod's eviction, or notes why it stays.
func (r *Roller) seeTo(d *drain, pod kube.Pod) {
	switch tied := r.judge.MayDrain(pod); {
	case pod.Terminating && len(pod.Finalizers) == 0 && r.judge.Now.Before(pod.GraceEndsAt):
		d.podInGrace = true
	case pod.Terminating:
		if !d.held {
			d.waitForPod(pod, pod.Lingering())
		}
	case pod.Workload.Kind == kube.Bare && !r.Pace.ForcePods:
		d.waitForPod(pod, noController)
	case r.mustFinish(pod):
		d.waitForPod(pod, runningJob)
		if d.jobs = append(d.jobs, pod); d.jobsSince.IsZero() {
			d.jobsSince = time.Now()
		}
	case tied != nil:
		d.waitForPod(pod, tied)
	case d.only == nil && r.stillGetsTraffic(d, pod):
	default:
		d.schedule(pod)
	}
}

// mustFinish reports whether an eviction would lose a pod's work.
func (r *Roller) mustFinish(pod kube.Pod) bool {
	return pod.HasWorkToLose() && !r.Pace.ForcePods
}

// stillGetsTraffic keeps a pod until its Service's load balancer has let go of the node, unless that takes the pod's moving.
func (r *Roller) stillGetsTraffic(d *drain, pod kube.Pod) bool {
	switch {
	case !r.judge.TakesLocalTraffic(pod):
		return false
	case d.excludedAt.IsZero():
		return !r.judge.MustMoveFirst(pod)
	}
	return time.Now().Before(d.noticedAt)
}

// awaitsRelease reports whether a load balancer or a volume still needs a node whose pods have left.
func (r *Roller) awaitsRelease(d *drain, node kube.Node) bool {
	switch {
	case d.only != nil:
		return false
	case d.excludedAt.IsZero():
		return true
	case time.Now().Before(d.noticedAt):
		d.waitingFor, d.hint = "Services' load balancers to let go of "+d.machine.ID, ""
		return true
	}
	attached := r.Kube.Attached(node)
	for _, pod := range r.Kube.PodsOn(node.Name) {
		if !pod.Finished {
			attached -= pod.Volumes
		}
	}
	// A dead kubelet unmounts nothing, and the only master takes the controller that detaches with it.
	if attached <= 0 || d.isDead(node) || d.machine.Role.IsMaster() && len(r.runningMasters()) == 1 {
		return false
	}
	d.waitingFor = fmt.Sprintf("%s to be detached from %s", words.Count(attached, "volume"), d.machine.ID)
	d.hint = "see `kubectl get volumeattachments` and the storage driver's log"
	return true
}

func (d *drain) isDead(node kube.Node) bool {
	return !node.Ready && time.Since(d.readyAt) > brokenAfter
}

// mustLeave leaves out what goes with the machine, what a dead kubelet would never
// stop, and what came back past the cordon and would do so for ever.
func (r *Roller) mustLeave(d *drain, node kube.Node, pods []kube.Pod) []kube.Pod {
	if d.first == nil {
		d.first = map[string]bool{}
		for _, pod := range pods {
			d.first[pod.UID] = true
		}
	}
	if d.only != nil {
		pods = d.only(pods)
	}
	dead := d.isDead(node)
	return slices.DeleteFunc(pods, func(pod kube.Pod) bool {
		stranded := dead && (pod.Terminating || !pod.Ready)
		cameBack := !d.first[pod.UID] && !pod.RunsOnce && (pod.IgnoresCordon || r.judge.IsTied(pod))
		return pod.GoesWithMachine() || stranded || cameBack
	})
}

// isOnTime reports whether a drain waits for something with a limit of its own, which --wait-timeout is not to cut short.
func (r *Roller) isOnTime(d *drain) bool {
	return d.podInGrace || time.Now().Before(d.noticedAt) || len(d.jobs) > 0 && time.Since(d.jobsSince) < r.Pace.WaitForJobs
}

// outwaitedJobs stops the roll once all these drains have waited as long as they may for Jobs.
func (r *Roller) outwaitedJobs(drains []*drain) error {
	var jobs []kube.Pod
	for _, d := range drains {
		if len(d.jobs) == 0 || time.Since(d.jobsSince) < r.Pace.WaitForJobs {
			return nil
		}
		jobs = append(jobs, d.jobs...)
	}
	if len(jobs) == 0 {
		return nil
	}
	names := words.Map(jobs, func(pod kube.Pod) string { return fmt.Sprintf("%s of %s", pod, pod.Workload.Title()) })
	return fault.Refused.Errorf("after %s, a running Job still keeps a machine from going: %s", text.Span(r.Pace.WaitForJobs), words.Some(names)).
		WithHint("let it end, raise --wait-for-jobs, or pass --force-pods to lose its work; then run the same command again")
}
