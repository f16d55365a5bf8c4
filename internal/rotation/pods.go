package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/restart"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// holder is a pod with something stale in its memory.
type holder struct {
	kube.Pod
	reason string
}

// podUses says which cluster credentials a pod reads at its start.
type podUses struct {
	rootCA, token, tokenSecret bool
}

func usesOf(pod kube.Pod, tokenSecrets map[kube.Ref]bool) podUses {
	secret := slices.ContainsFunc(pod.Secrets, func(name string) bool { return tokenSecrets[kube.Ref{Namespace: pod.Namespace, Name: name}] })
	return podUses{rootCA: pod.ReadsRootCA || secret, token: pod.HasToken, tokenSecret: secret}
}

func (r *Run) tokenSecretRefs(ctx context.Context) (map[kube.Ref]bool, error) {
	secrets, err := r.edges.Kube.TokenSecrets(ctx)
	refs := map[kube.Ref]bool{}
	for _, secret := range secrets {
		refs[secret.Ref] = true
	}
	return refs, err
}

// running leaves out pods that hold nothing: not started, ended, or on a machine that is gone.
func (r *Run) running() []kube.Pod {
	ready := map[string]bool{}
	for _, node := range r.edges.Kube.Nodes() {
		if !r.ended[node.InstanceID] {
			ready[node.Name] = node.Ready
		}
	}
	return slices.DeleteFunc(r.edges.Kube.Pods(), func(pod kube.Pod) bool {
		nodeReady, nodeExists := ready[pod.Node]
		return !nodeExists || pod.Finished || pod.Workload.Kind == kube.Static || pod.Terminating && !nodeReady
	})
}

// stalePods lists the pods that will not do at a point of trust.
func (r *Run) stalePods(ctx context.Context, trust phases.Trust) ([]holder, error) {
	emergency := r.state.Strategy == phases.Emergency
	ca := r.state.rotates(phases.KubernetesCA) && (trust == phases.Staged || emergency)
	tokens := r.state.rotates(phases.ServiceAccount) && (trust == phases.NodesNarrowed || emergency)
	if !ca && !tokens {
		return nil, nil
	}
	tokenSecrets, err := r.tokenSecretRefs(ctx)
	if err != nil {
		return nil, err
	}
	var holders []holder
	for _, pod := range r.running() {
		switch uses := usesOf(pod, tokenSecrets); {
		case ca && uses.rootCA && notAfter(pod.ScheduledAt, r.state.Marks.RootCA):
			holders = append(holders, holder{pod, "started before the CA reached it"})
		case tokens && (uses.token || uses.tokenSecret && emergency) && notAfter(pod.ScheduledAt, r.state.Marks.Tokens):
			holders = append(holders, holder{pod, "holds a token from the outgoing key"})
		}
	}
	return holders, nil
}

// notAfter counts the mark's whole second, and everything while there is no mark yet.
func notAfter(t time.Time, mark *time.Time) bool {
	return mark == nil || t.Before(mark.Add(time.Second))
}

// unmanaged says why rotator will not end a pod unasked, or "".
func unmanaged(pod kube.Pod) string {
	switch {
	case pod.Terminating:
		return ""
	case pod.Workload.Kind == kube.Bare:
		return "no controller, so rotator will not delete it"
	case pod.Workload.Kind == kube.Job:
		return "a running Job"
	}
	return ""
}

func podSubject(pod kube.Pod, reason string) report.Subject {
	subject := report.Subject{Name: pod.String(), Reason: reason}
	if pod.Workload.Kind != kube.Bare {
		subject.Group = pod.Workload.Kind + " " + pod.Workload.String()
	}
	return subject
}

// restartPods leaves unmanaged pods for the next gate to name.
func (r *Run) restartPods(ctx context.Context, trust phases.Trust) error {
	holders, err := r.stalePods(ctx, trust)
	if err != nil {
		return err
	}
	var pods []kube.Pod
	for _, holder := range holders {
		if unmanaged(holder.Pod) == "" || r.options.Overrides.ForcePods {
			pods = append(pods, holder.Pod)
		}
	}
	return r.restart(ctx, pods)
}

func (r *Run) restart(ctx context.Context, pods []kube.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	stranded, cluster := map[string]bool{}, withoutNodes{r.edges.Kube, map[string]bool{}}
	for _, node := range r.edges.Kube.Nodes() {
		stranded[node.Name], cluster.gone[node.Name] = !node.Ready, r.ended[node.InstanceID]
	}
	var reachable []kube.Pod
	for _, pod := range pods {
		if !stranded[pod.Node] {
			reachable = append(reachable, pod)
		} else if err := r.edges.Kube.Evict(ctx, pod); err != nil { // its kubelet will not confirm it
			r.edges.Progress.Warn(fmt.Sprintf("%s is on a node that is not ready, and was not evicted: %v", pod, err))
		}
	}
	restarted := 0
	defer func() { r.countPods(restarted) }()
	return restart.Pods(ctx, cluster, reachable, restart.Options{
		Patience: r.patience(),
		Waiting:  r.edges.Progress.Waiting,
		Count: func(done, total int) {
			restarted = done
			r.edges.Progress.Count("pods", done, total)
		},
	})
}

// withoutNodes hides the pods of machines that are gone, which would count as ready.
type withoutNodes struct {
	kube.Cluster
	gone map[string]bool
}

func (c withoutNodes) PodsOf(workload kube.Workload) []kube.Pod {
	return slices.DeleteFunc(c.Cluster.PodsOf(workload), func(pod kube.Pod) bool { return c.gone[pod.Node] })
}

func (r *Run) countPods(count int) {
	if r.journal == nil {
		return // `rotator consumers` holds no lease, so it writes no checkpoint
	}
	r.journal.edit(func(state *checkpoint) { state.Audit.Pods += count })
}

// deletePods is for an emergency, in which these pods are broken already and budgets protect nothing.
func (r *Run) deletePods(ctx context.Context, trust phases.Trust) error {
	holders, err := r.stalePods(ctx, trust)
	if err != nil {
		return err
	}
	var plugins, others []kube.Pod
	var spared []report.Subject
	for _, holder := range holders {
		switch pod := holder.Pod; {
		case pod.Terminating:
		case pod.Workload.Kind == kube.Bare && !r.options.Overrides.ForcePods:
			spared = append(spared, podSubject(pod, holder.reason))
		case pod.Workload.Kind == kube.DaemonSet && pod.HostNetwork:
			plugins = append(plugins, pod)
		default:
			others = append(others, pod)
		}
	}
	r.warn(warning("", "pods with no controller were left, and can no longer reach the API").about(spared))
	// No other pod can start or stop while its node's network plugin has a dead token.
	for _, pods := range [][]kube.Pod{plugins, others} {
		if err := wait.Each(ctx, pods, func(pod kube.Pod) error { return r.edges.Kube.DeletePod(ctx, pod) }); err != nil {
			return err
		}
		r.countPods(len(pods))
		if err := r.awaitGone(ctx, pods); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) awaitGone(ctx context.Context, pods []kube.Pod) error {
	deleted := map[string]bool{}
	for _, pod := range pods {
		deleted[pod.UID] = true
	}
	least := len(pods)
	return r.until(ctx, func(context.Context) (wait.State, error) {
		left := slices.DeleteFunc(r.running(), func(pod kube.Pod) bool { return !deleted[pod.UID] })
		if len(pods) > 0 {
			r.edges.Progress.Count("pods", len(pods)-len(left), len(pods))
		}
		if len(left) == 0 {
			return wait.State{}, nil
		}
		state := wait.State{For: words.Some(words.Map(left, kube.Pod.String)) + " to stop", Hint: "check their finalizers", Advanced: len(left) < least}
		least = min(least, len(left))
		return state, nil
	})
}

// barePodsOn finds pods that draining these machines would lose for good.
func (r *Run) barePodsOn(fleet roll.Fleet, due func(roll.Machine) bool) []finding {
	var subjects []report.Subject
	for _, machine := range fleet.Machines {
		node, _ := r.edges.Kube.NodeOf(machine.ID)
		if !node.Ready || !machine.Alive() || !due(machine) {
			continue
		}
		for _, pod := range r.edges.Kube.PodsOn(node.Name) {
			if pod.Workload.Kind == kube.Bare && !pod.Finished && !pod.Terminating {
				subjects = append(subjects, podSubject(pod, "no controller, on "+machine.ID))
			}
		}
	}
	return blocker("move or delete them, or pass --force-pods", "%s would be lost with the machines that must go", words.Count(len(subjects), "pod")).
		unless(r.options.Overrides.ForcePods).about(subjects)
}

// lackingRootCA lists where pods would read a bundle without the incoming CA.
func (r *Run) lackingRootCA(ctx context.Context) ([]report.Subject, error) {
	bundles, err := r.edges.Kube.RootCAs(ctx)
	if err != nil {
		return nil, err
	}
	secrets, err := r.edges.Kube.TokenSecrets(ctx)
	if err != nil {
		return nil, err
	}
	keyset, to := r.keysets[phases.KubernetesCA], r.state.swap(phases.KubernetesCA).to
	var lacking []report.Subject
	note := func(name string, bundle []byte) {
		if !slices.Contains(keyset.IDsIn(bundle), to) {
			lacking = append(lacking, report.Subject{Name: name, Reason: "lacks the incoming CA"})
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(bundles)) {
		note(namespace+"/kube-root-ca.crt", bundles[namespace])
	}
	for _, secret := range secrets {
		if secret.Token != "" {
			note("the Secret "+secret.String(), secret.CA)
		}
	}
	return lacking, nil
}
