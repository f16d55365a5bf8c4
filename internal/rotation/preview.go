package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/internal/words"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
)

const (
	// apiGlance bounds the look at an API that may well be down, as in an emergency.
	apiGlance = 15 * time.Second
	// leastForQuorum is the smallest etcd that works without one of its members.
	leastForQuorum = 3
)

var howOften = map[int]string{1: "once", 2: "twice", 3: "three times"}

// Preview is the dry run. It writes nothing.
func (r *Run) Preview(ctx context.Context) (report.Plan, error) {
	r.previewing = true
	var findings []finding
	var fleet roll.Fleet
	if r.kind == idle {
		r.notes = append(r.notes, "That is done already: --yes would do nothing.")
	} else {
		findings, fleet = r.preflight(ctx)
	}
	if _, onlyForYes := errors.AsType[errNeedsID](r.refusal); r.refusal != nil && !onlyForYes {
		findings = append(findings, blocker("refused", fault.HintOf(r.refusal), "%v", r.refusal))
	}
	plan := report.Plan{
		Header: r.header("plan"), PlanID: r.state.PlanID, Strategy: string(r.state.Strategy), NodeRolls: r.state.NodeRolls,
		Rollback: r.state.Rollback != nil, Resumes: r.kind == resuming || r.kind == idle,
		Credentials: r.credentials(), Phases: r.phaseReports(), NotRotated: r.notRotated(ctx),
		Machines: r.machinesThatGo(ctx, fleet), Outages: r.outages(fleet), Estimate: r.estimate(fleet),
	}
	if r.kind != starting || r.options.ID != "" {
		plan.RotationID = r.state.ID
	}
	if r.state.Strategy == phases.Emergency {
		plan.First = "Close access to the state store first: whoever can still read it gets the new keys too."
	}
	if r.kind != idle {
		findings = append(findings, r.previewWorkloads(ctx, fleet, &plan)...)
	}
	plan.Notes, findings = r.notes, r.placed(findings)
	for _, f := range findings {
		plan.Findings = append(plan.Findings, f.Finding)
	}
	if err := context.Cause(ctx); err != nil {
		return report.Plan{}, err
	}
	return plan, refusal(r.verb(), findings)
}

func (r *Run) machinesThatGo(ctx context.Context, fleet roll.Fleet) []report.Subject {
	masterRolls, nodeRolls := r.rolls(r.selected())
	spared := r.machinesAlreadyFinal(ctx)
	var subjects []report.Subject
	for _, machine := range fleet.Machines {
		rolls := masterRolls
		if isNodeRole(machine) {
			rolls = nodeRolls
		}
		if rolls == 0 || !machine.Alive() || spared[machine.ID] {
			continue
		}
		reason := fmt.Sprintf("holds %s; replaced %s", words.Some(r.credentialsOn(machine)), howOften[rolls])
		if r.kind != starting {
			reason += " at most"
		}
		if machine.State == cloud.Warm {
			reason += " in its warm pool"
		}
		subjects = append(subjects, report.Subject{Name: machine.ID, Group: machine.InstanceGroup, Reason: reason})
	}
	return subjects
}

// machinesAlreadyFinal finds those that a resume or a rollback will not touch. When in doubt it names none.
// A secret that has yet to be written, the encryption key or the tokens, will outdate every master.
func (r *Run) machinesAlreadyFinal(ctx context.Context) map[string]bool {
	if r.kind == starting || len(r.selected()) == 0 || r.state.rotates(phases.EncryptionKey) {
		return nil
	}
	if err := r.readSecrets(ctx); err != nil {
		return nil
	}
	judged, _ := r.survey(ctx, phases.Final) // preflight reports a cloud that cannot be read
	final := map[string]bool{}
	for _, machine := range judged.Machines {
		awaitsTokens := !isNodeRole(machine) && r.state.rotates(phases.Tokens)
		final[machine.ID] = machine.Stale == "" && !machine.Detached && !awaitsTokens
	}
	return final
}

// credentialsOn puts kubernetes-ca first, because only the first few are shown.
func (r *Run) credentialsOn(machine roll.Machine) []string {
	held := slices.DeleteFunc(slices.Clone(r.state.Credentials), func(name string) bool {
		return isNodeRole(machine) && !phases.HeldByNodes(name) && name != phases.LeafCerts
	})
	if i := slices.Index(held, phases.KubernetesCA); i > 0 {
		held[0], held[i] = held[i], held[0]
	}
	return held
}

func (r *Run) outages(fleet roll.Fleet) []string {
	var outages []string
	selected := r.selected()
	if selected.Does(phases.TerminateMasters) {
		outages = append(outages, "The API is down from the first master's termination until new masters have booted.")
	}
	if selected.Does(phases.TerminateNodes, phases.DeletePods) {
		outages = append(outages, "Machines and pods go without draining, whatever their disruption budgets. Each is cut off from the API until it is replaced.")
	}
	controlPlane := 0
	for _, group := range fleet.Groups {
		if group.Role == kops.ControlPlane {
			controlPlane += group.Desired
		}
	}
	if selected.Does(phases.ReplaceMasters) && controlPlane > 0 && controlPlane < leastForQuorum {
		outages = append(outages, fmt.Sprintf("With %s, etcd has no quorum and the API is down during each master's replacement.", words.Count(controlPlane, "master")))
	}
	if r.state.rotates(phases.KubernetesCA) && len(selected) > 0 {
		outages = append(outages, "Every kubeconfig outside the cluster stops working; `rotator kubeconfig` prints one that is right for the present phase.")
	}
	if r.state.rotates(phases.KubernetesCA) && r.state.Strategy == phases.Graceful && len(selected) > 0 {
		outages = append(outages, firstCAOutages(r.state.Rollback)...)
	}
	if r.state.rotates(phases.Tokens) && r.shape.TokenAuthFile && len(selected) > 0 {
		outages = append(outages, "Static tokens change with no overlap; `kops get secrets` has the new ones.")
	}
	return outages
}

// previewWorkloads adds the pods that go, and warns of what a later gate would stop for.
func (r *Run) previewWorkloads(ctx context.Context, fleet roll.Fleet, plan *report.Plan) []finding {
	if !r.synced {
		glance, cancel := context.WithTimeout(ctx, apiGlance)
		defer cancel()
		if !r.identity().Signer.CanSign() || r.sync(glance) != nil {
			r.notes = append(r.notes, "The Kubernetes API does not answer, so pods are not listed.")
			return nil
		}
	}
	ahead, err := r.findingsAhead(ctx, fleet, plan)
	if err != nil {
		ahead = append(ahead, warning("unreadable", "", "the workloads could not all be read: %v", err))
	}
	return r.asForeseen(ahead)
}

// lookAhead is a run's share of the dry run: all of it under --strict, and otherwise what the cache knows.
func (r *Run) lookAhead(ctx context.Context, fleet roll.Fleet) []finding {
	if !r.options.Strict && !r.synced {
		return nil
	}
	plan := report.Plan{Machines: r.machinesThatGo(ctx, fleet)}
	if r.options.Strict {
		return r.previewWorkloads(ctx, fleet, &plan)
	}
	g, err := r.whatGoes(ctx, fleet, plan.Machines)
	if err != nil {
		return []finding{warning("unreadable", "", "the workloads could not all be read: %v", err)}
	}
	return r.asForeseen(r.podsAhead(g.pods))
}

// findingsAhead returns what it has found so far beside an error.
func (r *Run) findingsAhead(ctx context.Context, fleet roll.Fleet, plan *report.Plan) ([]finding, error) {
	g, err := r.whatGoes(ctx, fleet, plan.Machines)
	if err != nil {
		return nil, err
	}
	for _, pod := range g.pods {
		plan.Pods = append(plan.Pods, podSubject(*pod.Pod, pod.reason))
	}
	ahead := r.podsAhead(g.pods)
	var secrets []kube.TokenSecret
	if r.selected().Does(phases.ReissueTokens) {
		if secrets, err = r.staleTokenSecrets(ctx); err != nil {
			return ahead, err
		}
		if r.state.Strategy == phases.Graceful {
			plan.Outages = append(plan.Outages, r.tokenOutages(secrets)...)
		}
		ahead = append(ahead, r.tokenFindings(secrets)...)
	}
	balancers, balancersErr := r.balancersAhead(ctx, fleet)
	copied, err := r.copies(ctx, fleet, phases.NodesNarrowed)
	return slices.Concat(ahead, r.refusedWrites(ctx, g, secrets), balancers, copied, r.outsiders(fleet, phases.Staged)), errors.Join(balancersErr, err)
}

func (r *Run) tokenOutages(secrets []kube.TokenSecret) []string {
	var outages []string
	consumers := r.consumersBySecret()
	for _, secret := range secrets {
		if pods := consumers[secret.Ref]; len(pods) > 0 {
			outages = append(outages, fmt.Sprintf("Reissuing the token Secret %s revokes its token, so %s may get 401s until restarted.", secret, words.Count(len(pods), "pod")))
		}
	}
	return outages
}
