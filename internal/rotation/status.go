package rotation

import (
	"context"
	"slices"

	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/phases"
)

// look opens a cluster for a command that changes nothing.
func look(ctx context.Context, edges Edges) (*Run, error) {
	r, err := open(ctx, edges, Options{})
	if err != nil {
		return nil, err
	}
	if err := r.requireKeysets(phases.KubernetesCA); err != nil {
		return nil, err
	}
	r.useIdentity()
	if r.state == nil {
		return r, nil
	}
	r.kind = resuming
	err = r.replan()
	r.kind = idle
	return r, err
}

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

// Identity is the CA and bundle for a kubeconfig that works now and for as long as any can.
func Identity(ctx context.Context, edges Edges) (kube.Identity, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return kube.Identity{}, err
	}
	identity, state := r.identity(), r.state
	if state != nil && !state.finished() && state.rotates(phases.KubernetesCA) && state.done(phases.Stage) {
		s := state.swap(phases.KubernetesCA)
		if identity.Signer = r.key(phases.KubernetesCA, s.to); state.done(phases.Promote) {
			identity.Roots = r.keysets[phases.KubernetesCA].Select(s.keep)
		}
	}
	return identity, nil
}

// NotRotated lists what no rotation replaces in this cluster.
func NotRotated(ctx context.Context, edges Edges) ([]report.Subject, error) {
	r, err := look(ctx, edges)
	if err != nil {
		return nil, err
	}
	r.state = nil
	return r.notRotated(ctx), nil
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
		Proof: state.Audit.Proof, NotRotated: r.notRotated(ctx),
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
	switch {
	case state.finished():
		if status.State, status.FinishedAt = report.Finished, state.phase(phases.Verify).FinishedAt; status.Rollback {
			status.State = report.RolledBack
		}
	case running && state.Lease != nil:
		status.State, status.LeaseHolder = report.Running, state.Lease.Holder
	}
	if !state.finished() {
		inventory, _ := r.edges.Cloud.Inventory(ctx) // a status is still worth having without the cloud
		for _, instance := range inventory.Instances {
			if instance.Detached && instance.Alive() {
				status.Detached = append(status.Detached, instance.ID)
			}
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
			credential.Note = "the old key is kept, for earlier etcd backups, in a kOps secret named rotator-archive-*"
			if r.namesAreFixed() {
				credential.Note = "the old key is kept, for earlier etcd backups, in the kOps secret " + r.state.Archive
			}
		case phases.LeafCerts:
			credential.Note = "the machines' own certificates"
		default:
			for _, id := range change.Old {
				credential.Keys = append(credential.Keys, r.keyReport(name, id, "old"))
			}
			credential.Keys = append(credential.Keys, r.keyReport(name, change.New, "new"))
		}
		credentials = append(credentials, credential)
	}
	return credentials
}

func (r *Run) keyReport(name, id, role string) report.Key {
	keyset := r.keysets[name]
	key, exists := keyset.Key(id)
	described := report.Key{ID: id, Role: role, State: "distrusted"}
	switch {
	case !exists:
		described.State, key = "planned", r.options.OwnKeys[name]
		if !r.namesAreFixed() {
			described.ID = ""
		}
	case id == keyset.PrimaryID:
		described.State = "signing"
	case key.Trusted():
		described.State = "trusted"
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
	described := report.Phase{Name: string(record.Name), State: "pending", StartedAt: record.StartedAt, FinishedAt: record.FinishedAt}
	switch {
	case !record.FinishedAt.IsZero():
		described.State = "done"
	case !record.StartedAt.IsZero():
		described.State = "started"
	}
	return described
}

func (r *Run) notRotated(ctx context.Context) []report.Subject {
	var subjects []report.Subject
	add := func(name, reason string) { subjects = append(subjects, report.Subject{Name: name, Reason: reason}) }
	for _, name := range r.shape.Credentials() {
		if r.state != nil && !r.state.rotates(name) && (name != phases.LeafCerts || !r.state.rotates(phases.KubernetesCA)) {
			add(name, "not chosen")
		}
	}
	for _, name := range r.shape.Keysets {
		if name == "discovery-ca" {
			add(name, "its key is part of the token issuer's URL")
		} else if !phases.IsKeyset(name) {
			add(name, "a keyset that kOps no longer uses, or that rotator does not know")
		}
	}
	if r.edges.Cluster.Spec.EncryptionConfig && !r.shape.HasEncryptionKey {
		add(kops.EncryptionSecret, "it writes with no key of its own; a KMS key is rotated in KMS")
	}
	secrets, _ := r.edges.Cluster.SecretNames(ctx) // the list is advice
	for _, name := range []string{"ciliumpassword", "dockerconfig"} {
		if slices.Contains(secrets, name) {
			add(name, "you supplied it; replace it with `kops create secret --force`")
		}
	}
	add("the SSH key", "you supplied it; replace it with `kops create sshpublickey`")
	add("add-on CAs", "the Secrets kube-system/<addon>-ca are not in kOps' keystore")
	add("etcd's leaf keys", "they stay on etcd's volumes; their certificates are reissued at each start")
	return subjects
}
