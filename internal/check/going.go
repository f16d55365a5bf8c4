package check

import (
	"slices"

	"rotator/internal/finding"
	"rotator/internal/harm"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/roll"
	"rotator/internal/text"
	"rotator/internal/trust"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// GoingPod is a pod that the selected phases will end.
type GoingPod struct {
	*kube.Pod
	Reason  string
	Phase   phases.Name // in which it goes
	Drained bool        // it goes with its machine
	stopsAt phases.Name // if it cannot go
}

// Going is what the selected phases will take away.
type Going struct {
	Nodes map[string]phases.Name // by name
	Pods  []GoingPod
}

// WhatGoes takes the machines that go, and adds their Nodes and all the pods.
func WhatGoes(course *intent.Course, pods observe.Cached, machines []roll.Machine, tokenSecrets map[kube.Ref]bool) Going {
	going := Going{Nodes: map[string]phases.Name{}}
	for _, machine := range machines {
		if node, joined := pods.NodeOf(machine.ID); joined {
			going.Nodes[node.Name] = course.PhaseReplacing(machine.Role)
		}
	}
	state, restarts := course.State(), course.Selected().Does(phases.RestartPods, phases.DeletePods)
	ca, tokens := restarts && course.Reach().Any(phases.PodCA), restarts && course.Reach().Any(phases.PodTokens)
	running, bridged := pods.Running(), course.Direction().SparesNodes(phases.Staged)
	for i, pod := range running {
		p := GoingPod{Pod: &running[i]}
		switch uses := trust.UsesOf(pods, pod, tokenSecrets); {
		case tokens && uses.TokenSecret:
			p.Reason, p.Phase, p.stopsAt = "uses a token Secret", phases.Reissue, phases.Reissue
		case going.Nodes[pod.Node] != "":
			p.Reason = "its machine is replaced"
		case ca && uses.RootCA && trust.NotAfter(pod.ScheduledAt, state.Milestones.RootCA):
			p.Reason, p.Phase, p.stopsAt = "read the old CA", phases.Stage, phases.Promote
			if bridged {
				p.Phase, p.stopsAt = phases.Reissue, phases.Distrust
			}
		case tokens && uses.Token && trust.NotAfter(pod.ScheduledAt, trust.TokenMilestone(state.Milestones, uses)):
			p.Reason, p.Phase, p.stopsAt = "holds an old token", phases.Reissue, phases.Distrust
		default:
			continue
		}
		if phase := going.Nodes[pod.Node]; phase != "" {
			p.Phase, p.stopsAt, p.Drained = phase, phase, true
		} else if state.Emergency() {
			p.Phase, p.stopsAt = phases.Pods, phases.Pods
		}
		going.Pods = append(going.Pods, p)
	}
	return going
}

// AddRestarts adds the pods that are stale for Secrets of their own, unless they go anyway.
func (g *Going) AddRestarts(course *intent.Course, stale []StalePod) {
	listed := map[string]bool{}
	for _, pod := range g.Pods {
		listed[pod.UID] = true
	}
	phase, stopsAt := phases.Reissue, phases.Distrust
	if course.State().Emergency() {
		phase, stopsAt = phases.Pods, phases.Pods
	}
	for _, pod := range stale {
		if !listed[pod.UID] && slices.ContainsFunc(course.Selected(), func(selected phases.Phase) bool { return selected.Name == phase }) {
			g.Pods = append(g.Pods, GoingPod{Pod: &pod.Pod, Reason: pod.Reason, Phase: phase, stopsAt: stopsAt})
		}
	}
}

// PodsAhead finds the pods that will stop the rotation, and those that it will hurt.
func PodsAhead(course *intent.Course, cluster kube.Cache, judge harm.Judge, pods []GoingPod) []finding.Finding {
	var bare, stuck, forcedJobs Gathered
	var hazards [harm.NotToBeEvicted + 1]Gathered
	strategy, overrides := course.State().Strategy, course.Overrides
	for _, pod := range pods {
		why := Unmanaged(*pod.Pod)
		switch node, _ := cluster.Node(pod.Node); {
		case why != "" && !pod.Drained:
			stuck.Add(strategy, pod.stopsAt, PodSubject(*pod.Pod, why))
		case why != "" && pod.Workload.Kind == kube.Bare && node.Ready:
			bare.Add(strategy, pod.stopsAt, PodSubject(*pod.Pod, "no controller, on "+node.InstanceID))
		}
		if strategy == phases.Emergency || pod.Drained && pod.GoesWithMachine() {
			continue
		}
		for hazard, particulars := range judge.Foresee(*pod.Pod) {
			switch ofDrains := hazard == harm.RunningJob || hazard == harm.TiedToNode; {
			case ofDrains && !pod.Drained:
			case hazard == harm.RunningJob && !Spared(course, *pod.Pod):
				forcedJobs.Add(strategy, pod.Phase, PodSubject(*pod.Pod, particulars))
			default:
				hazards[hazard].Add(strategy, pod.Phase, PodSubject(*pod.Pod, particulars))
			}
		}
	}
	expendable := byWorkload(overrides.Named.Workloads)
	count := func(g Gathered) string { return words.Count(len(g.Subjects), "pod") }
	jobs := finding.Warning("running-jobs", "let them end first, or raise --wait-for-jobs",
		"drains will wait up to %s for running Jobs, and then the rotation will stop", text.Span(course.Pace().WaitForJobs))
	return slices.Concat(
		bare.As(barePods(course, len(bare.Subjects))),
		stuck.As(finding.Blocker("unmanaged-pods", "let them end, or pass --force-pods", "%s that must be restarted cannot be", count(stuck)).
			Unless(overrides.ForcePods).UnlessAll(forced(course))),
		hazards[harm.ClosedBudget].As(finding.Blocker("closed-budget", "scale those workloads up, mend their unready pods or loosen the budgets",
			"a PodDisruptionBudget allows no eviction of %s", count(hazards[harm.ClosedBudget]))),
		hazards[harm.SeveralBudgets].As(finding.Blocker("several-budgets", "leave one PodDisruptionBudget for each pod",
			"Kubernetes evicts no pod that is under more than one PodDisruptionBudget")),
		hazards[harm.LastReadyReplica].As(finding.Blocker("last-ready-replica", "mend their other replicas, or pass "+harm.Override,
			"rotator will not evict the last ready replica of several").Unless(overrides.AllowDisruption).UnlessAll(expendable)),
		hazards[harm.TiedToNode].As(finding.Blocker("tied-to-node", "let them choose nodes by a label that their group sets, or pass "+harm.Override,
			"pods that ask for a node by name would have nowhere to run once it is replaced").Unless(overrides.AllowDisruption).UnlessAll(expendable)),
		hazards[harm.UnreadyPredecessor].As(finding.Blocker("statefulset-stuck", "mend their first pods, or pass "+harm.Override,
			"a StatefulSet that starts its pods in order replaces none after one that is not ready").Unless(overrides.AllowDisruption).UnlessAll(expendable)),
		hazards[harm.RunningJob].As(jobs),
		forcedJobs.As(finding.Warning("running-jobs", "", "running Jobs will be evicted, and lose their work").Unless(true)),
		hazards[harm.Finalizer].As(finding.Warning("pod-finalizers", "make sure that the controllers behind them work",
			"an evicted pod is waited for until its finalizers are gone")),
		hazards[harm.OnlyReplica].As(finding.Warning("single-replica", "give them a second replica",
			"workloads with one replica will be down while it restarts").Unless(overrides.AllowDisruption).UnlessAll(expendable)),
		hazards[harm.NotToBeEvicted].As(finding.Warning("do-not-evict", "let them end first, or give them a PodDisruptionBudget",
			"pods marked as not to be evicted will be evicted all the same, last; Karpenter will not replace a node under one with its own mark")),
	)
}
