// Package rotation is what the commands call. It puts the other packages together, and walks a plan under the lease.
package rotation

import (
	"context"

	"rotator/internal/auditlog"
	"rotator/internal/checkpoint"
	"rotator/internal/fence"
	"rotator/internal/hook"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/preflight"
	"rotator/internal/probe"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/store"
	"rotator/pkg/cloud"
	"rotator/pkg/pki"
)

// Edges are everything outside the process that a rotation touches.
type Edges struct {
	Cluster  *kops.Cluster // opened on Store
	Store    store.Store
	Cloud    cloud.Cloud
	Kube     kube.Cluster
	Kops     kops.Tool
	Probe    probe.Transport
	STS      probe.STS
	NewKey   func(keyset, id string) (pki.Key, error)
	Progress progress.Reporter
	// Lifetimes is needed for Options.WhenDue.
	Lifetimes func(ctx context.Context) ([]report.Lifetime, error)
	// AuditLogs, if any, have a say at the gate before distrust.
	AuditLogs auditlog.Logs
	// Access, if set, lets preflight foresee denials.
	Access Access
	// Apply, if set, updates the cluster in place of `kops update cluster --yes`.
	Apply func(ctx context.Context) error
	// Hook, if set, hears of each event at least once.
	Hook func(ctx context.Context, event Event) error
	// Caller names the AWS identity that makes the changes.
	Caller func(ctx context.Context) (arn string, _ error)
	// Witness, if set, follows the run.
	Witness Witness
	// Listing, if set, is Cloud's, and is shared with the witness.
	Listing *observe.Listing
}

// Witness follows a run, and has no say in it.
type Witness interface {
	// TurnedAway says that preflight has refused to go on with a rotation that had begun.
	TurnedAway(rotation *checkpoint.State)
	// Stamp adds to the run's record, before each write of the checkpoint.
	Stamp(run *checkpoint.Run)
	// Began says that the run has the lease. state gives the checkpoint as it stands, at any time.
	Began(state func() *checkpoint.State)
}

// What a caller needs of the other packages' vocabulary.
type (
	Options   = intent.Options
	Overrides = intent.Overrides
	Access    = preflight.Access
	Event     = hook.Event
)

// fenced returns edges on which every write passes the fence.
func (e Edges) fenced(f fence.Fence) Edges {
	e.Store, e.Cloud, e.Kube, e.Kops, e.Apply = f.Store(e.Store), f.Cloud(e.Cloud), f.Kube(e.Kube), f.Kops(e.Kops), f.Script(e.Apply)
	e.Cluster = e.Cluster.Through(f.Store)
	return e
}
