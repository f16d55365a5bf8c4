package rotation

import (
	"context"
	"errors"
	"slices"

	"rotator/internal/check"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/intent"
	"rotator/internal/preflight"
	"rotator/internal/preview"
	"rotator/internal/report"
	"rotator/internal/roll"
)

// Preview is the dry run. It writes nothing.
func (r *Run) Preview(ctx context.Context) (report.Plan, error) {
	r.preflight.DryRun = true
	var findings []finding.Finding
	var roster roll.Roster
	var ahead preflight.Outlook
	if r.Kind == intent.Idle {
		r.noteWhyIdle()
	} else {
		if err := r.readPause(ctx); err != nil {
			return report.Plan{}, err
		}
		r.noteWhen()
		findings, roster = r.preflight.Check(ctx)
		findings = append(findings, r.tooShortWindows(roster)...)
		ahead = r.preflight.Ahead(ctx, roster)
		callers, err := r.callersAhead(ctx)
		if err != nil {
			return report.Plan{}, err
		}
		ahead.Findings = append(ahead.Findings, callers...)
	}
	if _, onlyForYes := errors.AsType[intent.NeedsIDError](r.Refusal); r.Refusal != nil && !onlyForYes {
		findings = append(findings, finding.Blocker("refused", fault.HintOf(r.Refusal), "%v", r.Refusal))
	}
	findings = check.Placed(r.Course, append(findings, ahead.Findings...))
	if err := context.Cause(ctx); err != nil {
		return report.Plan{}, err
	}

	state := r.State()
	plan := report.Plan{
		Header: r.header("plan"), PlanID: state.PlanID, Strategy: string(state.Strategy), NodeRolls: r.RollsOfEachNode(),
		Rollback: r.Direction().Back, Resumes: r.Kind == intent.Resuming || r.Kind == intent.Idle,
		Credentials: r.credentials.Reports(), Phases: preview.Phases(r.Course), NotRotated: r.notRotated(),
		Machines: preview.Machines(r.Course, ahead.Machines), Estimate: preview.Estimate(r.Course, roster), Notes: r.Notes,
		Outages: slices.Concat(preview.Outages(r.Course, roster.Groups), r.credentials.Outages(), ahead.Outages),
	}
	if r.NotDue != nil && r.journal.Stored().State == nil {
		plan.Resumes = false
	} else if r.Kind != intent.Starting || r.ID != "" {
		plan.RotationID = state.ID
	}
	if state.Emergency() {
		plan.First = "Close access to the state store first: whoever can still read it gets the new keys too."
	}
	if r.Kind != intent.Idle {
		plan.Impacts, plan.Outside, plan.Approval = preview.Impacts(r.Course, roster, ahead.Workloads), preview.Outside(r.Course), new(r.Terms())
	}
	for _, pod := range ahead.Pods {
		plan.Pods = append(plan.Pods, check.PodSubject(*pod.Pod, pod.Reason))
	}
	for _, f := range findings {
		plan.Findings = append(plan.Findings, f.Finding)
	}
	return plan, finding.Refusal(r.Verb(), findings)
}
