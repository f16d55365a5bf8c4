package auditlog

import (
	"context"
	"os"
	"time"

	"rotator/internal/fault"
	"rotator/internal/handout"
	"rotator/internal/kube"
	"rotator/internal/report"
	"rotator/pkg/pki"
)

// Known is what rotator knows without the log.
type Known struct {
	Now      time.Time
	Rotation handout.Rotation
	// Window, if set, is how far back from now a call counts. Otherwise all count since the new keys began to sign.
	Window  time.Duration
	Records []handout.Record
	// OldSecrets says of each token Secret whether an outgoing key signed the token that it holds now.
	OldSecrets map[kube.Ref]bool
	Nodes      []kube.Node
	Pods       []kube.Pod
}

// From is when the time in question begins. It is zero while nobody can have a new token yet.
func (k Known) From() time.Time {
	if k.Window > 0 {
		return k.Now.Add(-k.Window)
	}
	return k.Rotation.Ended[k.Rotation.Switch()]
}

// Cluster is what Logs reads of Kubernetes. Its cache must be in sync.
type Cluster interface {
	Now(ctx context.Context) (time.Time, error)
	Nodes() []kube.Node
	Pods() []kube.Pod
	TokenSecrets(ctx context.Context) ([]kube.TokenSecret, error)
}

// Logs are the files that the operator named, in any order, and how far back a call in them counts.
type Logs struct {
	Paths  []string
	Window time.Duration
}

// Exist refuses a path that is no file, without reading any.
func (l Logs) Exist() error {
	for _, path := range l.Paths {
		if info, err := os.Stat(path); err != nil {
			return unreadable(path, err)
		} else if info.IsDir() {
			return fault.Usage.Errorf("cannot read the audit log %s: it is a directory", path).WithHint("give each file in it an --audit-log of its own")
		}
	}
	return nil
}

// Check reads the files through, so that a run can refuse one before its first write.
// A pipe will not do, since the gate reads them again.
func (l Logs) Check(ctx context.Context) error {
	if err := l.Exist(); err != nil {
		return err
	}
	for _, path := range l.Paths {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return fault.Usage.Errorf("the audit log %s is not a regular file, and the gate before distrust must read it again", path).WithHint("save it to a file")
		}
		if _, err := ReadFile(ctx, path, func(Event) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// Judge streams the logs, and holds them against the cluster as it is now. The keyset is service-account.
func (l Logs) Judge(ctx context.Context, cluster Cluster, ledger handout.Ledger, rotation handout.Rotation, signers pki.Keyset) (report.AuditLog, error) {
	now, err := cluster.Now(ctx)
	if err != nil {
		return report.AuditLog{}, err
	}
	known := Known{Now: now, Rotation: rotation, Window: l.Window, OldSecrets: map[kube.Ref]bool{}, Nodes: cluster.Nodes(), Pods: cluster.Pods()}
	secrets, err := cluster.TokenSecrets(ctx)
	if err != nil {
		return report.AuditLog{}, err
	}
	for _, secret := range secrets {
		signer, _, _ := signers.TokenSigner(secret.Token)
		known.OldSecrets[secret.Ref] = rotation.Drops(signers.Name, signer.ID)
	}
	var notes []string
	if known.Records, notes, err = ledger.Records(ctx, known.From()); err != nil {
		return report.AuditLog{}, err
	}

	tally := NewTally(known)
	for _, path := range l.Paths {
		note, err := ReadFile(ctx, path, tally.Add)
		if err != nil {
			return report.AuditLog{}, err
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	verdict := tally.Verdict()
	verdict.Limits = append(notes, verdict.Limits...)
	return verdict, nil
}
