package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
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
func (p *Preflight) refusedWrites(ctx context.Context, g check.Going, staleSecrets []kube.TokenSecret) []finding.Finding {
	write := func(write kube.Rehearsal, phase phases.Name) *rehearsal {
		name := write.String()
		if write.Namespace == "" {
			name = write.Name
		}
		return &rehearsal{name: fmt.Sprint(write.Write, " ", name), phase: phase, try: func() error { return p.Kube.Rehearse(ctx, write) }}
	}
	var nodes, pods, bundles, secrets, others []*rehearsal
	emergency := p.Course.State().Emergency()
	for _, name := range slices.Sorted(maps.Keys(g.Nodes)) {
		nodes = append(nodes, write(kube.Rehearsal{Write: kube.Cordoning, Ref: kube.Ref{Name: name}}, g.Nodes[name]))
		if emergency {
			nodes = append(nodes, write(kube.Rehearsal{Write: kube.DeletingNode, Ref: kube.Ref{Name: name}}, g.Nodes[name]))
		}
	}
	seen := map[kube.Workload]bool{}
	for _, pod := range g.Pods {
		if _, known := p.API.Controller(pod.Workload); !known || !pod.Serving() || seen[pod.Workload] {
			continue
		}
		seen[pod.Workload] = true
		pods = append(pods, write(kube.Rehearsal{Write: kube.Replacing, Ref: pod.Ref, Workload: pod.Workload}, pod.Phase))
		if emergency && !pod.Drained {
			pods = append(pods, write(kube.Rehearsal{Write: kube.DeletingPod, Ref: pod.Ref}, pod.Phase))
		}
	}
	if phase := p.Course.PhaseOf(phases.AwaitRootCA); phase != "" {
		for _, namespace := range slices.Sorted(maps.Keys(p.API.RootCAReaders())) {
			bundles = append(bundles, write(kube.Rehearsal{Write: kube.PublishingCA, Ref: kube.RootCAIn(namespace)}, phase))
		}
	}
	mounted := p.API.MountedSecrets()
	for _, secret := range staleSecrets {
		phase := p.Course.PhaseOf(phases.ReissueTokens)
		if publishing := p.Course.PhaseOf(phases.AwaitRootCA); publishing != "" && mounted[secret.Ref] { // it holds the CA too
			phase = publishing
		}
		secrets = append(secrets, write(kube.Rehearsal{Write: kube.Reissuing, Ref: secret.Ref}, phase))
	}
	if len(staleSecrets) > 0 {
		others = append(others, write(kube.SamplingAToken, p.Course.PhaseOf(phases.ReissueTokens)))
	}
	if phase := p.Course.PhaseOf(phases.ReplaceMasters); phase != "" && !emergency && p.Course.Reaches(kops.Node) {
		others = append(others, write(kube.HoldingAllDrift, phase))
	}
	if phase := p.Course.PhaseOf(phases.PruneAggregation); phase != "" {
		others = append(others, write(kube.PruningAggregation, phase))
	}

	var all []*rehearsal
	var untried check.Gathered
	for _, kind := range [][]*rehearsal{nodes, p.evictionsToRehearse(ctx, g.Pods), pods, bundles, secrets, others} {
		if len(kind) > mostRehearsals {
			next := kind[mostRehearsals]
			untried.Add(p.Course.State().Strategy, next.phase, report.Subject{Name: next.name, Reason: fmt.Sprintf("and %d more like it", len(kind)-mostRehearsals-1)})
		}
		all = append(all, kind[:min(len(kind), mostRehearsals)]...)
	}
	_ = wait.Each(ctx, all, func(each *rehearsal) error { // only the context's end fails it, which the caller sees
		each.refusal = each.try()
		return nil
	})
	var refused check.Gathered
	for _, each := range all {
		if each.refusal != nil {
			refused.Add(p.Course.State().Strategy, each.phase, report.Subject{Name: each.name, Reason: each.refusal.Error()})
		}
	}
	return append(untried.As(check.TooManyWrites), refused.As(finding.Blocker("write-refused", "mend what refuses them: an admission webhook or policy, a quota, or an immutable object",
		"the API server refuses %s that the rotation needs", words.Count(len(refused.Subjects), "write")))...)
}

// evictionsToRehearse takes one pod of each workload. What budgets say has findings of its own.
func (p *Preflight) evictionsToRehearse(ctx context.Context, pods []check.GoingPod) []*rehearsal {
	if p.Course.State().Emergency() {
		return nil
	}
	var evictions []*rehearsal
	seen := map[kube.Workload]bool{}
	for _, pod := range pods {
		stays := pod.Drained && pod.GoesWithMachine() || pod.Terminating || check.Spared(p.Course, *pod.Pod)
		if stays || seen[pod.Workload] || len(p.API.BudgetsOf(*pod.Pod)) > 1 {
			continue
		}
		seen[pod.Workload] = true
		evictions = append(evictions, &rehearsal{name: "evicting the pod " + pod.String(), phase: pod.Phase, try: func() error {
			err := p.Kube.CanEvict(ctx, *pod.Pod)
			if _, byWebhook := errors.AsType[kube.Refusal](err); errors.Is(err, kube.ErrBudget) && !byWebhook {
				return nil
			}
			return err
		}})
	}
	return evictions
}
