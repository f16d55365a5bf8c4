package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// mostRehearsals bounds the dry run's requests for each kind of write.
const mostRehearsals = 5000

// rehearsal is a write of a later phase, to be tried as a server-side dry run.
type rehearsal struct {
	name    string
	phase   phases.Name
	try     func() error
	refusal error
}

// refusedWrites finds what the cluster will not let rotator, or Kubernetes, change.
func (r *Run) refusedWrites(ctx context.Context, g going, staleSecrets []kube.TokenSecret) []finding {
	write := func(write kube.Rehearsal, phase phases.Name) *rehearsal {
		name := write.String()
		if write.Namespace == "" {
			name = write.Name
		}
		return &rehearsal{name: fmt.Sprint(write.Write, " ", name), phase: phase, try: func() error { return r.edges.Kube.Rehearse(ctx, write) }}
	}
	var nodes, pods, bundles, secrets, others []*rehearsal
	emergency := r.state.Strategy == phases.Emergency
	for _, name := range slices.Sorted(maps.Keys(g.nodes)) {
		nodes = append(nodes, write(kube.Rehearsal{Write: kube.Cordoning, Ref: kube.Ref{Name: name}}, g.nodes[name]))
		if emergency {
			nodes = append(nodes, write(kube.Rehearsal{Write: kube.DeletingNode, Ref: kube.Ref{Name: name}}, g.nodes[name]))
		}
	}
	seen := map[kube.Workload]bool{}
	for _, pod := range g.pods {
		if _, known := r.edges.Kube.Controller(pod.Workload); !known || !pod.Serving() || seen[pod.Workload] {
			continue
		}
		seen[pod.Workload] = true
		pods = append(pods, write(kube.Rehearsal{Write: kube.Replacing, Ref: pod.Ref, Workload: pod.Workload}, pod.phase))
		if emergency && !pod.drained {
			pods = append(pods, write(kube.Rehearsal{Write: kube.DeletingPod, Ref: pod.Ref}, pod.phase))
		}
	}
	if phase := r.phaseOf(phases.AwaitRootCA); phase != "" {
		for _, namespace := range slices.Sorted(maps.Keys(r.rootCAReaders())) {
			bundles = append(bundles, write(kube.Rehearsal{Write: kube.PublishingCA, Ref: kube.RootCAIn(namespace)}, phase))
		}
	}
	mounted := r.mountedSecrets()
	for _, secret := range staleSecrets {
		phase := r.phaseOf(phases.ReissueTokens)
		if publishing := r.phaseOf(phases.AwaitRootCA); publishing != "" && mounted[secret.Ref] { // it holds the CA too
			phase = publishing
		}
		secrets = append(secrets, write(kube.Rehearsal{Write: kube.Reissuing, Ref: secret.Ref}, phase))
	}
	if len(staleSecrets) > 0 {
		others = append(others, write(kube.SamplingAToken, r.phaseOf(phases.ReissueTokens)))
	}
	if phase := r.phaseOf(phases.ReplaceMasters); phase != "" && !emergency && r.reaches(kops.Node) {
		others = append(others, write(kube.HoldingAllDrift, phase))
	}
	if phase := r.phaseOf(phases.PruneAggregation); phase != "" {
		others = append(others, write(kube.PruningAggregation, phase))
	}

	var all []*rehearsal
	var untried gathered
	for _, kind := range [][]*rehearsal{nodes, r.evictionsToRehearse(ctx, g.pods), pods, bundles, secrets, others} {
		if len(kind) > mostRehearsals {
			next := kind[mostRehearsals]
			r.gather(&untried, report.Subject{Name: next.name, Reason: fmt.Sprintf("and %d more like it", len(kind)-mostRehearsals-1)}, next.phase)
		}
		all = append(all, kind[:min(len(kind), mostRehearsals)]...)
	}
	_ = wait.Each(ctx, all, func(each *rehearsal) error { // only the context's end fails it, which the caller sees
		each.refusal = each.try()
		return nil
	})
	var refused gathered
	for _, each := range all {
		if each.refusal != nil {
			r.gather(&refused, report.Subject{Name: each.name, Reason: each.refusal.Error()}, each.phase)
		}
	}
	return append(untried.as(warning("writes-untried", "", "there are too many writes to try them all as a dry run")), refused.as(blocker("write-refused", "mend what refuses them: an admission webhook or policy, a quota, or an immutable object",
		"the API server refuses %s that the rotation needs", words.Count(len(refused.subjects), "write")))...)
}

// evictionsToRehearse takes one pod of each workload. What budgets say has findings of its own.
func (r *Run) evictionsToRehearse(ctx context.Context, pods []goingPod) []*rehearsal {
	if r.state.Strategy == phases.Emergency {
		return nil
	}
	var evictions []*rehearsal
	seen := map[kube.Workload]bool{}
	for _, pod := range pods {
		stays := pod.drained && pod.GoesWithMachine() || pod.Terminating || unmanaged(*pod.Pod) != "" && !r.options.Overrides.ForcePods
		if stays || seen[pod.Workload] || len(r.edges.Kube.BudgetsOf(*pod.Pod)) > 1 {
			continue
		}
		seen[pod.Workload] = true
		evictions = append(evictions, &rehearsal{name: "evicting the pod " + pod.String(), phase: pod.phase, try: func() error {
			err := r.edges.Kube.CanEvict(ctx, *pod.Pod)
			if _, byWebhook := errors.AsType[kube.Refusal](err); errors.Is(err, kube.ErrBudget) && !byWebhook {
				return nil
			}
			return err
		}})
	}
	return evictions
}
