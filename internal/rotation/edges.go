// Package rotation runs a plan: preflight, the steps, and the checkpoint and
// lease that let any machine resume it.
package rotation

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/harm"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/probe"
	"rotator/internal/progress"
	"rotator/internal/store"
	"rotator/internal/wait"
	"rotator/pkg/cloud"
	"rotator/pkg/phases"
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

	// Access, if set, lets preflight foresee denials.
	Access Access
	// Apply, if set, updates the cluster in place of `kops update cluster --yes`.
	Apply func(ctx context.Context) error
	// Hook, if set, hears of each event at least once.
	Hook func(ctx context.Context, event Event) error
}

// Event is a moment at which credentials may need handing out.
type Event struct {
	Kind         EventKind
	RotationID   string
	Phase        phases.Name
	Rollback     bool
	TokenSecrets []string // as namespace/name
}

// EventKind says what happened.
type EventKind string

// The events.
const (
	PhaseFinished  EventKind = "phase-finished"
	TokensReissued EventKind = "tokens-reissued"
)

// Options are the operator's choices. Zero values mean the default, or what the checkpoint recorded.
type Options struct {
	ID       string
	PlanID   string
	Strategy phases.Strategy
	Only     []string // as typed
	Except   []string
	Phase    string
	Until    string
	OwnKeys  map[string]pki.Key // by keyset, with no ID yet

	Rollback bool
	Escalate bool
	TakeOver bool

	NodeRolls      int
	MasterInterval *time.Duration
	NodeInterval   *time.Duration
	MaxSurge       *intstr.IntOrString
	MaxUnavailable *intstr.IntOrString
	WaitTimeout    time.Duration  // how long nothing may advance
	WaitForJobs    *time.Duration // by default WaitTimeout for a drain, and nothing for a gate
	BalancerDelay  *time.Duration
	BootTime       time.Duration // for the estimate alone
	// Timeout ends the run's context. The run holds it off where a pause would be unsafe.
	Timeout *wait.Timeout
	// Strict lets every finding refuse the run, unless an override accepts it.
	Strict bool

	STSRole           string
	STSServiceAccount kube.Ref // one that the role trusts

	Overrides Overrides

	Who     string // for the lease and the audit record
	Version string
	// ExitCode gives the status that the command will exit with, for the audit record.
	ExitCode func(error) int
}

// Overrides each give something up, for one run.
type Overrides struct {
	ApplyPendingChanges  bool
	ForcePods            bool
	AbandonNodes         bool
	AbandonCopies        bool
	RevokeExternalTokens bool
	AllowUnprovenServers bool
	AllowDisruption      bool
	KeepPublishedKeys    bool
}

// Flags lists the overrides that are set.
func (o Overrides) Flags() []string {
	var flags []string
	for _, override := range []struct {
		set  bool
		flag string
	}{
		{o.ApplyPendingChanges, "--apply-pending-changes"},
		{o.ForcePods, "--force-pods"},
		{o.AbandonNodes, "--abandon-nodes"},
		{o.AbandonCopies, "--abandon-copies"},
		{o.RevokeExternalTokens, "--revoke-external-tokens"},
		{o.AllowUnprovenServers, "--allow-unproven-servers"},
		{o.AllowDisruption, harm.Override},
		{o.KeepPublishedKeys, "--keep-published-keys"},
	} {
		if override.set {
			flags = append(flags, override.flag)
		}
	}
	return flags
}
