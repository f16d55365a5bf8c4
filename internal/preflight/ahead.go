package preflight

import (
	"context"
	"errors"
	"slices"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/preview"
	"rotator/internal/report"
	"rotator/internal/roll"
	"rotator/pkg/phases"
)

// Outlook is what the selected phases will take away, and what will stop them.
type Outlook struct {
	Machines  []roll.Machine
	Pods      []check.GoingPod
	Outages   []string
	Workloads preview.Workloads
	// Findings stop nothing yet: their phase may find them mended.
	Findings []finding.Finding
}

// Ahead is the dry run's look at the later phases. It tries their writes.
func (p *Preflight) Ahead(ctx context.Context, roster roll.Roster) Outlook {
	outlook := Outlook{Machines: p.machinesThatGo(ctx, roster)}
	if !p.API.Synced {
		glance, cancel := context.WithTimeout(ctx, observe.Glance)
		defer cancel()
		if !p.Credentials.Identity().Signer.CanSign() || p.API.Sync(glance) != nil {
			p.Course.Note("The Kubernetes API does not answer, so pods are not listed.")
			return outlook
		}
	}
	err := p.addWorkloads(ctx, roster, &outlook)
	outlook.Findings = check.Foreseen(p.Course, append(outlook.Findings, unreadWorkloads(err)...))
	return outlook
}

// Glimpse is a run's share of that: all of it under --strict, and otherwise what the cache knows.
func (p *Preflight) Glimpse(ctx context.Context, roster roll.Roster) []finding.Finding {
	if p.Course.Strict {
		return p.Ahead(ctx, roster).Findings
	}
	if !p.API.Synced {
		return nil
	}
	going, err := p.whatGoes(ctx, p.machinesThatGo(ctx, roster))
	if err != nil {
		return unreadWorkloads(err)
	}
	return check.Foreseen(p.Course, check.PodsAhead(p.Course, p.API, p.Health.Judge(), going.Pods))
}

func unreadWorkloads(err error) []finding.Finding {
	if err == nil {
		return nil
	}
	return finding.Warning("unreadable", "", "the workloads could not all be read: %v", err).Alone()
}

func (p *Preflight) machinesThatGo(ctx context.Context, roster roll.Roster) []roll.Machine {
	bastions, _ := p.Survey.Bastions(ctx, "") // Check reports a cloud that cannot be read
	return preview.MachinesThatGo(p.Course, slices.Concat(roster.Machines, bastions.Machines), p.alreadyFinal(ctx))
}

// alreadyFinal finds the machines that a resume or a rollback will not touch. When in doubt it names none.
// A secret that has yet to be written, and that machines read as they boot, will outdate them.
func (p *Preflight) alreadyFinal(ctx context.Context) map[string]bool {
	reach := p.Course.Reach()
	if p.Course.Kind == intent.Starting || len(p.Course.Selected()) == 0 || reach.Any(phases.Encrypts) || p.Credentials.Reread(ctx) != nil {
		return nil
	}
	judged, _ := p.Survey.All(ctx, phases.Final) // Check reports a cloud that cannot be read
	final := map[string]bool{}
	for _, machine := range judged.Machines {
		awaitsTokens := machine.Role.IsMaster() && reach.Any(phases.StaticTokens)
		final[machine.ID] = machine.Stale == "" && !machine.Detached && !awaitsTokens
	}
	return final
}

func (p *Preflight) whatGoes(ctx context.Context, machines []roll.Machine) (check.Going, error) {
	tokenSecrets, err := p.API.TokenSecretRefs(ctx)
	if err != nil {
		return check.Going{}, err
	}
	going := check.WhatGoes(p.Course, p.API.Cached, machines, tokenSecrets)
	if !p.Course.Reach().Any(phases.PodSecrets) {
		return going, nil
	}
	stale, err := p.Credentials.StalePods(ctx, phases.NodesNarrowed)
	going.AddRestarts(p.Course, stale)
	return going, err
}

// addWorkloads keeps what it has found so far beside an error.
func (p *Preflight) addWorkloads(ctx context.Context, roster roll.Roster, outlook *Outlook) error {
	course := p.Course
	going, err := p.whatGoes(ctx, outlook.Machines)
	if err != nil {
		return err
	}
	outlook.Pods, outlook.Findings = going.Pods, check.PodsAhead(course, p.API, p.Health.Judge(), going.Pods)
	outlook.Workloads.Restarted = map[phases.Name]int{}
	for _, pod := range going.Pods {
		if !pod.Drained {
			outlook.Workloads.Restarted[pod.Phase]++
		}
	}
	var secrets []kube.TokenSecret
	if course.Selected().Does(phases.ReissueTokens) {
		if secrets, err = p.Credentials.StaleTokenSecrets(ctx); err != nil {
			return err
		}
		if !course.State().Emergency() {
			outlook.Outages = preview.TokenOutages(secrets, p.API.BySecret())
			outlook.Workloads.MountedTokens = len(outlook.Outages)
		}
		outlook.Findings = append(outlook.Findings, check.RevokedTokens(course, p.API.Cached, secrets)...)
	}
	balancers, balancersErr := p.onlyTargets(ctx, roster)
	copied, err := p.Credentials.Copies(ctx, phases.NodesNarrowed)
	outlook.Findings = slices.Concat(outlook.Findings,
		p.refusedWrites(ctx, going, secrets), balancers, copied, check.Outsiders(course, p.API.Nodes(), roster.Machines, phases.Staged))
	return errors.Join(balancersErr, err)
}

// onlyTargets finds the groups' load balancers whose only healthy target must go.
func (p *Preflight) onlyTargets(ctx context.Context, roster roll.Roster) ([]finding.Finding, error) {
	phase := p.Course.PhaseDrainingNodes()
	if phase == "" || roll.Unavailable(p.Course.Pace().MaxUnavailable, 1) > 0 {
		return nil, nil
	}
	var subjects []report.Subject
	for _, group := range roster.Groups {
		if group.Role != kops.Node || group.ByHand() {
			continue
		}
		for _, balancer := range group.Balancers {
			targets, err := p.Balancers.Targets(ctx, balancer)
			if err != nil {
				return nil, err
			}
			subjects = append(subjects, check.OnlyTarget(group, roster.Machines, balancer, targets)...)
		}
	}
	return finding.Blocker("only-target", "add a node to the group, or pass --max-unavailable 1", "a load balancer cannot spare a node that must go").In(phase).About(subjects), nil
}
