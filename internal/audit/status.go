// Package audit turns a checkpoint into the report of its rotation. It does no I/O.
package audit

import (
	"rotator/internal/intent"
	"rotator/internal/preview"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Status is all that the checkpoint alone can tell. running means that the lease is held.
func Status(course *intent.Course, running bool) report.Status {
	state := course.State()
	status := report.Status{
		State: report.Stopped, RotationID: state.ID, PlanID: state.PlanID,
		Strategy: string(state.Strategy), Rollback: course.Direction().Back, Escalated: state.Escalated,
		NextPhase: string(state.Phases.Next()), Phases: preview.Phases(course),
		Pods: state.Audit.Pods, Tokens: state.Audit.Tokens, Proof: reported(state.Audit.Proof),
	}
	for i := range status.Phases {
		status.Phases[i].Selected = false
	}
	for _, phase := range state.Audit.Earlier {
		status.Earlier = append(status.Earlier, preview.Progress(phase))
	}
	for _, run := range state.Audit.Runs {
		status.Runs = append(status.Runs, report.Run{
			Who: run.Who, Version: run.Version, StartedAt: run.StartedAt, EndedAt: run.EndedAt, ExitCode: run.ExitCode, Overrides: run.Overrides,
		})
	}
	for _, replaced := range state.Audit.Replaced {
		status.Replaced = append(status.Replaced, report.Replacement(replaced))
	}
	for _, plan := range state.Audit.Plans {
		status.Plans = append(status.Plans, report.EarlierPlan{
			RotationID: plan.RotationID, PlanID: plan.PlanID, Strategy: plan.Strategy, Rollback: plan.Rollback, Credentials: plan.Credentials,
			Archive: plan.Archive, FinishedAt: plan.FinishedAt, ReplacedAt: plan.ReplacedAt, Proof: reported(plan.Proof),
		})
	}
	if len(status.Runs) > 0 {
		status.StartedAt = status.Runs[0].StartedAt
	}
	switch {
	case state.Finished() && status.Rollback:
		status.State, status.FinishedAt = report.RolledBack, state.Phases.Get(phases.Verify).FinishedAt
	case state.Finished():
		status.State, status.FinishedAt = report.Finished, state.Phases.Get(phases.Verify).FinishedAt
	case running && state.Lease != nil:
		status.State, status.LeaseHolder = report.Running, state.Lease.Holder
	}
	if state.Emergency() {
		status.Exposed = []string{
			"Secrets in earlier etcd backups, which are in the state store: change their values",
			"IAM sessions that were already issued for service accounts' tokens: revoke them in IAM",
			"whatever an intruder created in the cluster, and everything listed as not rotated",
		}
	}
	return status
}
