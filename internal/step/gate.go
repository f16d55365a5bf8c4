package step

import (
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/finding"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

// GatePatience is how long evidence may take to settle before a gate says no.
const GatePatience = 30 * time.Second

// gate opens when nothing stands against the cluster being at a point of trust.
func gate(ctx context.Context, t *Tools, phase phases.Phase, at phases.Trust) error {
	if err := awaitJobs(ctx, t, func(ctx context.Context) ([]kube.Pod, error) { return stalePods(ctx, t, at) }); err != nil {
		return err
	}
	err := insist(ctx, t, phase, func(ctx context.Context) ([]finding.Finding, error) { return evidence(ctx, t, at) })
	if err != nil || phase.Name != phases.Distrust {
		return err
	}
	return insist(ctx, t, phase, t.OldCallers) // apart, since the logs are long and the evidence is asked for many times
}

func evidence(ctx context.Context, t *Tools, at phases.Trust) ([]finding.Finding, error) {
	if err := t.API.Sync(ctx); err != nil {
		return nil, err
	}
	if err := t.Converge.Keep(ctx); err != nil {
		return nil, err
	}
	roster, machines, err := everyMachine(ctx, t, at)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(check.StaleMachines(machines), check.Outsiders(t.Course, t.API.Nodes(), machines, at))
	if at != phases.Promoted { // the next step rolls the masters, and must not stop halfway
		findings = append(findings, check.BarePodsOn(t.Course, t.API, where(machines, isMaster))...)
	}
	problems, err := t.MasterProblems(ctx, roster)
	if err != nil {
		return nil, err
	}
	live, err := t.Credentials.Evidence(ctx, machines, at)
	if err != nil {
		return nil, err
	}
	stale, err := t.Credentials.StalePods(ctx, at)
	if err != nil {
		return nil, err
	}
	copied, err := t.Credentials.Copies(ctx, at)
	return slices.Concat(findings, check.UnhealthyMasters(problems), live, check.StalePods(t.Course, stale, at), copied), err
}

// everyMachine returns the masters and nodes, and then those along with the bastions.
func everyMachine(ctx context.Context, t *Tools, at phases.Trust) (roll.Roster, []roll.Machine, error) {
	roster, err := t.Survey.All(ctx, at)
	if err != nil {
		return roster, nil, err
	}
	bastions, err := t.Survey.Bastions(ctx, at)
	return roster, slices.Concat(roster.Machines, bastions.Machines), err
}

// verdict is what a gate does about its findings.
type verdict int

const (
	open verdict = iota
	mend         // run the previous phase's steps once more
	lookAgain
	refuse
)

func verdictOn(blockers []finding.Finding, mended, outOfTime bool) verdict {
	switch {
	case len(blockers) == 0:
		return open
	case !mended && slices.ContainsFunc(blockers, func(f finding.Finding) bool { return f.IsMendable }):
		return mend
	case outOfTime || slices.ContainsFunc(blockers, func(f finding.Finding) bool { return !f.IsTransient && !f.IsMendable }):
		return refuse
	}
	return lookAgain
}

// insist returns once a look finds nothing that blocks. The cluster may have slipped back since the previous phase.
func insist(ctx context.Context, t *Tools, phase phases.Phase, look func(context.Context) ([]finding.Finding, error)) error {
	defer t.Progress.Waiting("")
	mended, deadline := false, time.Now().Add(GatePatience)
	for {
		findings, err := look(ctx)
		if err != nil {
			return err
		}
		blockers := finding.Blocking(findings)
		switch verdictOn(blockers, mended, time.Now().After(deadline)) {
		case open:
			finding.Warn(t.Progress, findings)
			return nil
		case refuse:
			return finding.Refusal(string(phase.Name), findings)
		case mend:
			t.Progress.Info("going over the previous phase again: " + blockers[0].Message)
			err = repeatPhaseBefore(ctx, t, phase)
			mended, deadline = true, time.Now().Add(GatePatience)
		case lookAgain:
			t.Progress.Waiting("the gate to open: " + blockers[0].Message)
			err = wait.Sleep(ctx, 2*pollEvery)
		}
		if err != nil {
			return err
		}
	}
}

func repeatPhaseBefore(ctx context.Context, t *Tools, phase phases.Phase) error {
	// Every gate asks about masters, and pods restarted beside a stale one could get its tokens.
	if err := replaceMasters(ctx, t, t.state().Trust); err != nil {
		return err
	}
	plan := t.Course.Plan
	// A phase with no steps but its gate has nothing to repeat.
	for _, earlier := range slices.Backward(plan[:slices.IndexFunc(plan, func(other phases.Phase) bool { return other.Name == phase.Name })]) {
		if slices.ContainsFunc(earlier.Steps, func(step phases.Step) bool { return step.Action != phases.Gate }) {
			return RunAfterGate(ctx, t, earlier)
		}
	}
	return nil
}
