package rotation

import (
	"context"
	"slices"

	"rotator/internal/report"
	"rotator/pkg/phases"
)

// Status says where the latest rotation stands.
func Status(ctx context.Context, edges Edges) (report.Status, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return report.Status{}, err
	}
	if r.state == nil {
		return report.Status{Header: r.header("status"), State: report.NeverRotated}, nil
	}
	return r.status(ctx, r.stored.leaseHeld()), nil
}

func (r *Run) header(kind string) report.Header {
	return report.Header{Version: report.Version, Kind: kind, Cluster: r.edges.Cluster.Name}
}

func (r *Run) status(ctx context.Context, running bool) report.Status {
	state := r.state
	status := report.Status{
		Header: r.header("status"), State: report.Stopped, RotationID: state.ID, PlanID: state.PlanID,
		Strategy: string(state.Strategy), Rollback: state.Rollback != nil, Escalated: state.Escalated,
		NextPhase: string(state.next()), Credentials: r.credentials(), Phases: r.phaseReports(),
		Runs: state.Audit.Runs, Replaced: state.Audit.Replaced, Pods: state.Audit.Pods, Tokens: state.Audit.Tokens,
		Proof: state.Audit.Proof, Plans: state.Audit.Plans, NotRotated: r.notRotated(ctx),
	}
	for i := range status.Phases {
		status.Phases[i].Selected = false
	}
	for _, record := range state.Audit.Earlier {
		status.Earlier = append(status.Earlier, phaseReport(record))
	}
	if len(state.Audit.Runs) > 0 {
		status.StartedAt = state.Audit.Runs[0].StartedAt
	}
	if state.finished() {
		status.State, status.FinishedAt = report.Finished, state.phase(phases.Verify).FinishedAt
		if status.Rollback {
			status.State = report.RolledBack
		}
	} else {
		status.Detached = r.detachedInstances(ctx)
		if running && state.Lease != nil {
			status.State, status.LeaseHolder = report.Running, state.Lease.Holder
		}
	}
	if state.Strategy == phases.Emergency {
		status.Exposed = []string{
			"Secrets in earlier etcd backups, which are in the state store: change their values",
			"IAM sessions that were already issued for service accounts' tokens: revoke them in IAM",
			"whatever an intruder created in the cluster, and everything listed as not rotated",
		}
	}
	return status
}

func (r *Run) detachedInstances(ctx context.Context) []string {
	inventory, _ := r.edges.Cloud.Inventory(ctx) // a status is still worth having without the cloud
	var ids []string
	for _, instance := range inventory.Instances {
		if instance.Detached && instance.Alive() {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

// namesAreFixed is false in the dry run of a start or an escalation: the real
// run will pick other IDs for the new keys, and another name for the archive.
func (r *Run) namesAreFixed() bool {
	picksNames := r.kind == starting || r.kind == turning && r.state.Rollback == nil
	return !picksNames || r.journal != nil
}

func (r *Run) credentials() []report.Credential {
	var credentials []report.Credential
	for _, name := range r.state.Credentials {
		credential := report.Credential{Name: name}
		switch change := r.state.Keys[name]; name {
		case phases.Tokens:
			credential.Note = "kOps' static tokens"
		case phases.EncryptionKey:
			archive := "a kOps secret named rotator-archive-*"
			if r.namesAreFixed() {
				archive = "the kOps secret " + r.state.Archive
			}
			credential.Note = "the old key is kept, for earlier etcd backups, in " + archive
		case phases.LeafCerts:
			credential.Note = "the machines' own certificates"
		default:
			for _, id := range change.Old {
				credential.Keys = append(credential.Keys, r.keyReport(name, id, report.RoleOld))
			}
			credential.Keys = append(credential.Keys, r.keyReport(name, change.New, report.RoleNew))
		}
		credentials = append(credentials, credential)
	}
	return credentials
}

func (r *Run) keyReport(name, id, role string) report.Key {
	keyset, read := r.keysets[name]
	key, exists := keyset.Key(id)
	described := report.Key{ID: id, Role: role, State: report.KeyDistrusted}
	switch {
	case !read:
		described.State = report.KeyUnknown
	case !exists:
		described.State, key = report.KeyPlanned, r.options.OwnKeys[name]
		if !r.namesAreFixed() {
			described.ID = ""
		}
	case id == keyset.PrimaryID:
		described.State = report.KeySigning
	case key.Trusted():
		described.State = report.KeyTrusted
	}
	if key.Certificate != nil {
		described.ExpiresAt = key.Certificate.NotAfter.UTC()
	}
	return described
}

func (r *Run) phaseReports() []report.Phase {
	var reports []report.Phase
	for _, phase := range r.Plan {
		described := phaseReport(*r.state.phase(phase.Name))
		described.Selected = slices.ContainsFunc(r.selected(), func(other phases.Phase) bool { return other.Name == phase.Name })
		for _, step := range phase.Steps {
			described.Steps = append(described.Steps, report.Step{Action: string(step.Action), Text: r.describeStep(step)})
		}
		reports = append(reports, described)
	}
	return reports
}

func phaseReport(record phaseRecord) report.Phase {
	described := report.Phase{Name: string(record.Name), State: report.PhasePending, StartedAt: record.StartedAt, FinishedAt: record.FinishedAt}
	switch {
	case !record.FinishedAt.IsZero():
		described.State = report.PhaseDone
	case !record.StartedAt.IsZero():
		described.State = report.PhaseStarted
	}
	return described
}
