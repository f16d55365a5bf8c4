package rotation

import (
	"context"
	"maps"
	"slices"
	"time"

	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/internal/words"
	"rotator/pkg/phases"
)

// gatePatience is how long evidence may take to settle before a gate says no.
const gatePatience = 30 * time.Second

func (r *Run) gate(ctx context.Context, phase phases.Phase, trust phases.Trust) error {
	err := r.awaitJobs(ctx, func(ctx context.Context) ([]kube.Pod, error) {
		stale, err := r.stalePods(ctx, trust)
		return podsOf(stale), err
	})
	if err != nil {
		return err
	}
	return r.insist(ctx, phase, func(ctx context.Context) ([]finding, error) { return r.evidence(ctx, trust) })
}

// insist returns once a check finds nothing that blocks. If the cluster has
// slipped back since the previous phase, it runs that phase's steps once more.
func (r *Run) insist(ctx context.Context, phase phases.Phase, check func(context.Context) ([]finding, error)) error {
	defer r.edges.Progress.Waiting("")
	repaired, deadline := false, time.Now().Add(gatePatience)
	for {
		findings, err := check(ctx)
		if err != nil {
			return err
		}
		blockers := blocking(findings)
		lasting := slices.ContainsFunc(blockers, func(f finding) bool { return !f.isTransient && !f.isMendable })
		switch {
		case len(blockers) == 0:
			r.warn(findings)
			return nil
		case !repaired && slices.ContainsFunc(blockers, func(f finding) bool { return f.isMendable }):
			r.edges.Progress.Info("going over the previous phase again: " + blockers[0].Message)
			if err := r.repeatPhaseBefore(ctx, phase); err != nil {
				return err
			}
			repaired, deadline = true, time.Now().Add(gatePatience)
		case lasting || time.Now().After(deadline):
			return refusal(string(phase.Name), findings)
		default:
			r.edges.Progress.Waiting("the gate to open: " + blockers[0].Message)
			if err := wait.Sleep(ctx, 2*pollEvery); err != nil {
				return err
			}
		}
	}
}

func (r *Run) repeatPhaseBefore(ctx context.Context, phase phases.Phase) error {
	// Every gate asks about masters, and pods restarted beside a stale one could get its tokens.
	if err := r.replaceMasters(ctx, r.state.Trust); err != nil {
		return err
	}
	// A phase with no steps but its gate has nothing to repeat.
	for i := slices.IndexFunc(r.Plan, func(other phases.Phase) bool { return other.Name == phase.Name }) - 1; i >= 0; i-- {
		steps := slices.DeleteFunc(slices.Clone(r.Plan[i].Steps), func(step phases.Step) bool { return step.Action == phases.Gate })
		for _, step := range steps {
			if err := r.runStep(ctx, r.Plan[i], step); err != nil {
				return err
			}
		}
		if len(steps) > 0 {
			break
		}
	}
	return nil
}

// evidence lists all that stands against the cluster being at a point of trust.
func (r *Run) evidence(ctx context.Context, trust phases.Trust) ([]finding, error) {
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	if err := r.converge(ctx); err != nil {
		return nil, err
	}
	fleet, err := r.survey(ctx, trust)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(r.staleMachines(fleet), r.outsiders(fleet, trust))
	if trust != phases.Promoted { // the next step rolls the masters, and must not stop halfway
		findings = append(findings, r.barePodsOn(fleet, func(machine roll.Machine) bool { return machine.Role.IsMaster() })...)
	}
	for _, check := range []func(context.Context, roll.Fleet, phases.Trust) ([]finding, error){
		r.masterHealth, r.serverEvidence, r.podEvidence, r.copies, r.federationEvidence,
	} {
		found, err := check(ctx, fleet, trust)
		if err != nil {
			return nil, err
		}
		findings = append(findings, found...)
	}
	return findings, nil
}

func (r *Run) staleMachines(fleet roll.Fleet) []finding {
	var subjects []report.Subject
	for _, machine := range fleet.Machines {
		if machine.Stale != "" {
			subjects = append(subjects, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: machine.Stale})
		}
	}
	return blocker("stale-machines", "find what launches them", "%s must still be replaced", words.Count(len(subjects), "machine")).mendable().about(subjects)
}

func (r *Run) masterHealth(ctx context.Context, fleet roll.Fleet, _ phases.Trust) ([]finding, error) {
	problems, err := r.roller("").MasterProblems(ctx, fleet)
	var subjects []report.Subject
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		subjects = append(subjects, report.Subject{Name: name, Reason: problems[name]})
	}
	return blocker("masters-unhealthy", "mend them, or use --strategy emergency if the keys themselves are the cause", "the masters are not all healthy").mendable().about(subjects), err
}

// outsiders finds Nodes that rotator cannot replace. All it knows of one is when it joined.
func (r *Run) outsiders(fleet roll.Fleet, trust phases.Trust) []finding {
	if trust == phases.Promoted || !slices.ContainsFunc(r.state.keysetNames(), phases.HeldByNodes) {
		return nil
	}
	mark := r.state.Marks.RootCA
	if trust != phases.Staged {
		mark = &r.state.phase(phases.Promote).FinishedAt
	}
	// A rollback asks nothing of them about a point that the rotation never reached.
	if back := r.state.Rollback; back != nil && (!back.Promoted || trust == phases.Staged && mark != nil && mark.IsZero()) {
		return nil
	}
	known := map[string]bool{}
	for _, machine := range fleet.Machines {
		known[machine.ID] = true
	}
	var ready, unready []report.Subject
	for _, node := range r.edges.Kube.Nodes() {
		if known[node.InstanceID] || !notAfter(node.CreatedAt, mark) {
			continue
		}
		subject := report.Subject{Name: node.Name, Reason: "joined with the outgoing CA"}
		if node.Ready {
			ready = append(ready, subject)
		} else {
			unready = append(unready, subject)
		}
	}
	return slices.Concat(
		blocker("outside-nodes", "rejoin them with the present keys, or pass --abandon-nodes", "%s outside every group and NodePool would be locked out", words.Count(len(ready), "Node")).
			unless(r.options.Overrides.AbandonNodes).in(r.phaseOf(phases.Gate)).about(ready),
		warning("outside-nodes-unready", "", "Nodes that are in no group and not ready cannot come back with their credentials").about(unready),
	)
}

func (r *Run) podEvidence(ctx context.Context, _ roll.Fleet, trust phases.Trust) ([]finding, error) {
	stale, err := r.stalePods(ctx, trust)
	if err != nil {
		return nil, err
	}
	var restartable, stuck, places []report.Subject
	for _, pod := range stale {
		if why := unmanaged(pod.Pod); why != "" && !r.options.Overrides.ForcePods {
			stuck = append(stuck, podSubject(pod.Pod, why))
		} else {
			restartable = append(restartable, podSubject(pod.Pod, pod.reason))
		}
	}
	held := "started before the new CA reached them"
	switch {
	case trust == phases.Staged && r.state.rotates(phases.KubernetesCA):
		places, _, err = r.lackingRootCA(ctx)
	case trust == phases.NodesNarrowed && r.state.rotates(phases.ServiceAccount):
		held = "still hold an old token"
		secrets, listErr := r.staleTokenSecrets(ctx)
		for _, secret := range secrets {
			places = append(places, report.Subject{Name: "the Secret " + secret.String(), Reason: "holds an old token"})
		}
		err = listErr
	}
	return slices.Concat(
		blocker("unmanaged-pods", "restart them or pass --force-pods", "%s %s", words.Count(len(stuck), "pod"), held).about(stuck),
		blocker("stale-pods", "restart them", "%s %s", words.Count(len(restartable), "pod"), held).mendable().about(restartable),
		blocker("stale-publication", "check kube-controller-manager", "Kubernetes still hands out what is outdated").mendable().about(places),
	), err
}
