package rotation

import (
	"cmp"
	"context"
	"slices"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/text"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

// goingPod is a pod that the selected phases will end.
type goingPod struct {
	*kube.Pod
	reason  string
	phase   phases.Name // in which it goes
	stopsAt phases.Name // if it cannot go
	drained bool        // it goes with its machine
}

// going is what the selected phases will take away.
type going struct {
	nodes map[string]phases.Name // by name
	pods  []goingPod
}

// phaseOf is the first selected phase that takes one of these actions, or "".
func (r *Run) phaseOf(actions ...phases.Action) phases.Name {
	for _, phase := range r.selected() {
		if phase.Does(actions...) {
			return phase.Name
		}
	}
	return ""
}

// whatGoes takes the machines that go, and adds their Nodes and all the pods.
func (r *Run) whatGoes(ctx context.Context, fleet roll.Fleet, machines []report.Subject) (going, error) {
	g, goes := going{nodes: map[string]phases.Name{}}, map[string]bool{}
	for _, machine := range machines {
		goes[machine.Name] = true
	}
	for _, machine := range fleet.Machines {
		if node, joined := r.edges.Kube.NodeOf(machine.ID); joined && goes[machine.ID] {
			g.nodes[node.Name] = r.phaseReplacing(machine.Role)
		}
	}
	tokenSecrets, err := r.tokenSecretRefs(ctx)
	if err != nil {
		return g, err
	}
	restarts := r.selected().Does(phases.RestartPods, phases.DeletePods)
	ca, tokens := restarts && r.state.rotates(phases.KubernetesCA), restarts && r.state.rotates(phases.ServiceAccount)
	running := r.running()
	for i, pod := range running {
		p := goingPod{Pod: &running[i]}
		switch uses := usesOf(pod, tokenSecrets); {
		case tokens && uses.tokenSecret:
			p.reason, p.phase, p.stopsAt = "uses a token Secret", phases.Reissue, phases.Reissue
		case g.nodes[pod.Node] != "":
			p.reason = "its machine is replaced"
		case ca && uses.rootCA && notAfter(pod.ScheduledAt, r.state.Marks.RootCA):
			p.reason, p.phase, p.stopsAt = "read the old CA", phases.Stage, phases.Promote
		case tokens && uses.token && notAfter(pod.ScheduledAt, r.state.Marks.Tokens):
			p.reason, p.phase, p.stopsAt = "holds an old token", phases.Reissue, phases.Distrust
		default:
			continue
		}
		if phase := g.nodes[pod.Node]; phase != "" {
			p.phase, p.stopsAt, p.drained = phase, phase, true
		} else if r.state.Strategy == phases.Emergency {
			p.phase, p.stopsAt = phases.Pods, phases.Pods
		}
		g.pods = append(g.pods, p)
	}
	return g, nil
}

// gathered is the subjects of one finding, and the first phase that any of them affects.
type gathered struct {
	subjects []report.Subject
	phase    phases.Name
}

func (r *Run) gather(into *gathered, subject report.Subject, phase phases.Name) {
	order := r.state.Strategy.Names()
	if into.phase == "" || slices.Index(order, phase) < slices.Index(order, into.phase) {
		into.phase = phase
	}
	into.subjects = append(into.subjects, subject)
}

func (g gathered) as(f finding) []finding { return f.in(g.phase).about(g.subjects) }

// podsAhead finds the pods that will stop the rotation, and those that it will hurt. It asks only the cache.
func (r *Run) podsAhead(pods []goingPod) []finding {
	var bare, stuck gathered
	var hazards [harm.NotToBeEvicted + 1]gathered
	judge, overrides := r.judge(), r.options.Overrides
	for _, pod := range pods {
		why := unmanaged(*pod.Pod)
		switch node, _ := r.edges.Kube.Node(pod.Node); {
		case why != "" && !pod.drained:
			r.gather(&stuck, podSubject(*pod.Pod, why), pod.stopsAt)
		case why != "" && pod.Workload.Kind == kube.Bare && node.Ready:
			r.gather(&bare, podSubject(*pod.Pod, "no controller, on "+node.InstanceID), pod.stopsAt)
		}
		if r.state.Strategy == phases.Emergency || pod.drained && pod.GoesWithMachine() {
			continue
		}
		for hazard, particulars := range judge.Foresee(*pod.Pod) {
			if ofDrains := hazard == harm.RunningJob || hazard == harm.TiedToNode; pod.drained || !ofDrains {
				r.gather(&hazards[hazard], podSubject(*pod.Pod, particulars), pod.phase)
			}
		}
	}
	count := func(g gathered) string { return words.Count(len(g.subjects), "pod") }
	jobs := warning("running-jobs", "let them end first, or raise --wait-for-jobs",
		"drains will wait up to %s for running Jobs, and then the rotation will stop", text.Span(r.pace().WaitForJobs))
	if overrides.ForcePods {
		jobs = warning("running-jobs", "", "running Jobs will be evicted, and lose their work")
	}
	return slices.Concat(
		bare.as(blocker("bare-pods", "move or delete them, or pass --force-pods", "%s would be lost with the machines that must go", count(bare)).unless(overrides.ForcePods)),
		stuck.as(blocker("unmanaged-pods", "let them end, or pass --force-pods", "%s that must be restarted cannot be", count(stuck)).unless(overrides.ForcePods)),
		hazards[harm.ClosedBudget].as(blocker("closed-budget", "scale those workloads up, mend their unready pods or loosen the budgets",
			"a PodDisruptionBudget allows no eviction of %s", count(hazards[harm.ClosedBudget]))),
		hazards[harm.SeveralBudgets].as(blocker("several-budgets", "leave one PodDisruptionBudget for each pod",
			"Kubernetes evicts no pod that is under more than one PodDisruptionBudget")),
		hazards[harm.LastReadyReplica].as(blocker("last-ready-replica", "mend their other replicas, or pass "+harm.Override,
			"rotator will not evict the last ready replica of several").unless(overrides.AllowDisruption)),
		hazards[harm.TiedToNode].as(blocker("tied-to-node", "let them choose nodes by a label that their group sets, or pass "+harm.Override,
			"pods that ask for a node by name would have nowhere to run once it is replaced").unless(overrides.AllowDisruption)),
		hazards[harm.UnreadyPredecessor].as(blocker("statefulset-stuck", "mend their first pods, or pass "+harm.Override,
			"a StatefulSet that starts its pods in order replaces none after one that is not ready").unless(overrides.AllowDisruption)),
		hazards[harm.RunningJob].as(jobs.unless(overrides.ForcePods)),
		hazards[harm.Finalizer].as(warning("pod-finalizers", "make sure that the controllers behind them work",
			"an evicted pod is waited for until its finalizers are gone")),
		hazards[harm.OnlyReplica].as(warning("single-replica", "give them a second replica",
			"workloads with one replica will be down while it restarts").unless(overrides.AllowDisruption)),
		hazards[harm.NotToBeEvicted].as(warning("do-not-evict", "let them end first, or give them a PodDisruptionBudget",
			"pods marked as not to be evicted will be evicted all the same, last; Karpenter will not replace a node under one with its own mark")),
	)
}

// balancersAhead finds the groups' load balancers whose only healthy target must go.
func (r *Run) balancersAhead(ctx context.Context, fleet roll.Fleet) ([]finding, error) {
	phase := r.phaseOf(phases.ReplaceNodes)
	if phase == "" || roll.Unavailable(r.pace().MaxUnavailable, 1) > 0 {
		return nil, nil
	}
	var subjects []report.Subject
	for _, group := range fleet.Groups {
		if group.Role != kops.Node || group.ByHand() {
			continue
		}
		for _, balancer := range group.Balancers {
			targets, err := r.edges.Cloud.Targets(ctx, balancer)
			if err != nil {
				return nil, err
			}
			var healthy []string
			for id, state := range targets {
				if state == cloud.Healthy {
					healthy = append(healthy, id)
				}
			}
			inGroup := func(machine roll.Machine) bool { return machine.Group == group.Name && machine.ID == healthy[0] }
			if len(healthy) == 1 && slices.ContainsFunc(fleet.Machines, inGroup) {
				subjects = append(subjects, report.Subject{Name: healthy[0], Group: group.InstanceGroup, Reason: "the only healthy target of " + balancer})
			}
		}
	}
	return blocker("only-target", "add a node to the group, or pass --max-unavailable 1", "a load balancer cannot spare a node that must go").in(phase).about(subjects), nil
}

// asForeseen turns what will stop a later step into warnings.
func (r *Run) asForeseen(ahead []finding) []finding {
	for i, f := range ahead {
		if f.Blocks && r.state.Strategy == phases.Graceful {
			ahead[i].Message += "; the rotation will stop for this"
		}
		ahead[i].Blocks = false
	}
	return ahead
}

// placed gives each finding its phase, and under --strict lets all block that no override has accepted.
func (r *Run) placed(findings []finding) []finding {
	first := r.last
	if selected := r.selected(); len(selected) > 0 {
		first = selected[max(0, slices.IndexFunc(selected, func(phase phases.Phase) bool { return len(phase.Steps) > 0 }))].Name
	}
	for i, f := range findings {
		findings[i].Phase = cmp.Or(f.Phase, string(first))
		if r.options.Strict && !f.Blocks && !f.isAccepted {
			findings[i].Blocks, findings[i].Hint = true, cmp.Or(f.Hint, "mend that")+", or leave out --strict"
		}
	}
	return findings
}
