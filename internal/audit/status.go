// Package audit turns a checkpoint into the report of its rotation. It does no I/O.
package audit

import (
	"rotator/internal/checkpoint"
	"rotator/internal/intent"
	"rotator/internal/preview"
	"rotator/internal/report"
	"rotator/internal/trust"
	"rotator/pkg/phases"
)

// Status is Record, with the steps of each phase.
func Status(course *intent.Course, running bool) report.Status {
	status := Record(course.State(), running)
	status.Phases = preview.Phases(course)
	for i := range status.Phases {
		status.Phases[i].Selected = false
	}
	return status
}

// Record is all that the checkpoint alone can tell. The state is nil if there is none, and running means that its lease is held.
func Record(state *checkpoint.State, running bool) report.Status {
	if state == nil {
		return report.Status{State: report.NeverRotated, Condition: report.IsAbsent}
	}
	status := report.Status{
		State: report.Stopped, RotationID: state.ID, PlanID: state.PlanID,
		Strategy: string(state.Strategy), Rollback: trust.DirectionOf(state).Back, Escalated: state.Escalated,
		NextPhase: string(state.Phases.Next()), Runs: reportedRuns(state.Audit.Runs),
		Pods: state.Audit.Pods, Tokens: state.Audit.Tokens, Proof: reported(state.Audit.Proof),
	}
	for _, phase := range state.Phases {
		status.Phases = append(status.Phases, preview.Progress(phase))
	}
	for _, phase := range state.Audit.Earlier {
		status.Earlier = append(status.Earlier, preview.Progress(phase))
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
	explain(&status)
	if state.Emergency() {
		status.Exposed = []string{
			"Secrets in earlier etcd backups, which are in the state store: change their values",
			"IAM sessions that were already issued for service accounts' tokens: revoke them in IAM",
			"whatever an intruder created in the cluster, and everything listed as not rotated",
		}
	}
	return status
}
