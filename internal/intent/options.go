// Package intent turns the operator's options and the latest checkpoint into a course:
// start, resume, turn back, escalate or refuse. It does no I/O.
package intent

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"rotator/internal/due"
	"rotator/internal/kube"
	"rotator/internal/roll"
	"rotator/internal/wait"
	"rotator/internal/window"
	"rotator/pkg/phases"
	"rotator/pkg/pki"
)

// The defaults that flags' help names.
const (
	DefaultWaitTimeout   = 15 * time.Minute
	DefaultBalancerDelay = 30 * time.Second
)

// Options are the operator's choices. Zero values mean the default, or what the checkpoint recorded.
type Options struct {
	ID       string
	PlanID   string
	Approval string
	Strategy phases.Strategy
	Only     []string // as typed
	Also     []string
	Except   []string
	Phase    string
	Until    string
	OwnKeys  map[string]pki.Key // by keyset, with no ID yet
	Files    map[string][]byte  // the values that the operator supplied, by credential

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
	BootTime       time.Duration // for the estimate, and for what fits a window
	// Timeout ends the run's context. The run holds it off where a pause would be unsafe.
	Timeout *wait.Timeout
	// Strict lets every finding refuse the run, unless an override accepts it.
	Strict bool

	Windows    window.Set
	Soak       time.Duration // the least time between reissue and distrust
	HoldGroups []string      // as typed, until the course is resolved
	OnlyGroups []string
	// WhenDue, if set, starts a rotation only when one of its limits is exceeded.
	WhenDue due.Limits

	STSRole           string
	STSServiceAccount kube.Ref // one that the role trusts

	Overrides Overrides

	Who     string // for the lease and the audit record
	Version string
	// ExitCode gives the status that the command will exit with, for the audit record.
	ExitCode func(error) int
}

// Patience is how long nothing may advance.
func (o *Options) Patience() time.Duration { return cmp.Or(o.WaitTimeout, DefaultWaitTimeout) }

// BalancerLag is how long a Service's load balancer is given to follow a change of its targets.
func (o *Options) BalancerLag() time.Duration {
	return *cmp.Or(o.BalancerDelay, new(DefaultBalancerDelay))
}

// pace fills in the defaults of a strategy.
func (o *Options) pace(strategy phases.Strategy) roll.Pace {
	pace := roll.Pace{MaxSurge: intstr.FromString("20%"), Patience: o.Patience(), ForcePods: o.Overrides.ForcePods, ForcedPods: o.Overrides.Named.Pods}
	if strategy == phases.Emergency {
		pace.MasterInterval = 10 * time.Second
		pace.NodeInterval = 2 * time.Minute
		pace.MaxUnavailable = intstr.FromString("10%")
	}
	pace.MasterInterval = *cmp.Or(o.MasterInterval, &pace.MasterInterval)
	pace.NodeInterval = *cmp.Or(o.NodeInterval, &pace.NodeInterval)
	pace.MaxSurge = *cmp.Or(o.MaxSurge, &pace.MaxSurge)
	pace.MaxUnavailable = *cmp.Or(o.MaxUnavailable, &pace.MaxUnavailable)
	pace.WaitForJobs = *cmp.Or(o.WaitForJobs, &pace.Patience)
	return pace
}
