// Package preflight gathers what the rules of package check need to know before a run's first write.
// It changes nothing but the state in memory.
package preflight

import (
	"context"
	"slices"
	"time"

	"rotator/internal/check"
	"rotator/internal/checkpoint"
	"rotator/internal/credential"
	"rotator/internal/finding"
	"rotator/internal/health"
	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/preview"
	"rotator/internal/roll"
	"rotator/internal/store"
	"rotator/internal/survey"
	"rotator/pkg/cloud"
)

// Kubernetes is what preflight asks of the API.
type Kubernetes interface {
	Karpenter(ctx context.Context) (kube.Karpenter, error)
	Running(ctx context.Context) (kube.Running, error)
	Rehearse(ctx context.Context, write kube.Rehearsal) error
	TryKubeletPatch(ctx context.Context) (refusal string, err error)
	CanEvict(ctx context.Context, pod kube.Pod) error
}

// Kops is what it asks of the kops binary.
type Kops interface {
	Version(ctx context.Context) (string, error)
	Pending(ctx context.Context, roles ...kops.Role) ([]string, error)
}

// Balancers tells who is behind a load balancer.
type Balancers interface {
	Targets(ctx context.Context, balancer string) (map[string]cloud.TargetState, error)
}

// Objects reads the state store.
type Objects interface {
	Get(ctx context.Context, url string) (store.Object, error)
}

// Journal takes what preflight has learned.
type Journal interface {
	Edit(func(*checkpoint.State))
}

// Preflight serves one run, or one dry run.
type Preflight struct {
	observe.Picture
	Course      *intent.Course
	Credentials *credential.Set
	Survey      *survey.Surveyor
	Health      *health.Monitor
	Journal     Journal
	Kube        Kubernetes
	Kops        Kops
	Balancers   Balancers
	Objects     Objects
	Access      Access // may be nil
	// MasterProblems says what is wrong with the masters, by instance or group.
	MasterProblems  func(context.Context, roll.Roster) (map[string]string, error)
	HasApplyCommand bool
	DryRun          bool
}

// Check runs every check, whatever the others found. It also returns the machines.
func (p *Preflight) Check(ctx context.Context) ([]finding.Finding, roll.Roster) {
	course := p.Course
	var findings []finding.Finding
	for _, err := range p.Store.Unreadable {
		findings = append(findings, finding.Failure("the state store", err))
	}
	findings = slices.Concat(findings, check.Roles(p.Store.Cluster.Groups), check.Keys(course, p.Store.Keysets, time.Now()))
	if course.State().SpecHash != p.Store.Cluster.SpecHash {
		findings = append(findings, check.SpecsEdited.Unless(course.Overrides.ApplyPendingChanges))
	}
	p.Credentials.UseIdentity()
	_ = p.Survey.LearnProfiles(ctx) // the store's picture has noted what cannot be read

	roster, err := p.Survey.All(ctx, "")
	if err != nil {
		findings = append(findings, finding.Failure("cannot list the cluster's machines", err))
	} else {
		findings = slices.Concat(findings, p.Credentials.CheckMasterRoll(), check.Groups(course, roster.Groups), p.checkAccess(ctx, roster))
	}
	var away error
	judgesHealth := course.GracefulStart() && err == nil && p.Credentials.Identity().Signer.CanSign()
	if judgesHealth {
		away = p.API.Sync(ctx)
	}
	findings = slices.Concat(findings, p.checkBridge(ctx, roster), p.checkKops(ctx, roster))
	if judgesHealth {
		findings = slices.Concat(findings, p.checkHealth(ctx, roster, away), p.checkHandRotation(ctx, roster))
		p.Credentials.ForeseeEtcdKeys(ctx, roll.Instances(roster.RunningMasters()))
	}
	p.countLeft(ctx)
	end := time.Now().Add(time.Duration(preview.Estimate(course, roster).Seconds) * time.Second)
	return slices.Concat(findings,
		check.Expiry(course, p.Store.Keysets, time.Now(), end), p.Survey.CheckListings(ctx), check.Revival(p.Credentials.Revived()), p.Credentials.Check(ctx),
		p.checkNames(ctx, roster),
	), roster
}

// checkHealth begins the record against which all else is judged.
func (p *Preflight) checkHealth(ctx context.Context, roster roll.Roster, away error) []finding.Finding {
	if away != nil {
		return finding.Blocker("api-unreachable", "check the kubeconfig's address, or use --strategy emergency if the API is down for good", "cannot reach the Kubernetes API: %v", away).Alone()
	}
	problems, err := p.MasterProblems(ctx, roster)
	findings := check.UnhealthyMasters(problems)
	if err != nil {
		findings = append(findings, finding.Failure("cannot tell whether the masters are healthy", err))
	}
	return append(findings, p.Health.Begin(roster)...)
}
