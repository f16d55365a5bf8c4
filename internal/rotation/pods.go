package rotation

import (
	"context"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// stalePod is a pod with something stale in its memory.
type stalePod struct {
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
func (r *Run) stalePods(ctx context.Context, trust phases.Trust) ([]stalePod, error) {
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
	var stale []stalePod
	for _, pod := range r.running() {
		switch uses := usesOf(pod, tokenSecrets); {
		case ca && uses.rootCA && notAfter(pod.ScheduledAt, r.state.Marks.RootCA):
			stale = append(stale, stalePod{pod, "started before the CA reached it"})
		case tokens && (uses.token || uses.tokenSecret && emergency) && notAfter(pod.ScheduledAt, r.state.Marks.Tokens):
			stale = append(stale, stalePod{pod, "holds a token from the outgoing key"})
		}
	}
	return stale, nil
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
	case pod.HasWorkToLose():
		return "a running " + pod.Workload.Kind
	}
	return ""
}

func podSubject(pod kube.Pod, reason string) report.Subject {
	subject := report.Subject{Name: pod.String(), Reason: reason}
	if pod.Workload.Kind != kube.Bare {
		subject.Group = pod.Workload.Title()
	}
	return subject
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
	return blocker("bare-pods", "move or delete them, or pass --force-pods", "%s would be lost with the machines that must go", words.Count(len(subjects), "pod")).
		unless(r.options.Overrides.ForcePods).about(subjects)
}
