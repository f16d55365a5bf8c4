// Package step carries out the steps of a plan, each in a file named after it.
// Every step first asks whether its result holds, so any may be repeated.
package step

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rotator/internal/checkpoint"
	"rotator/internal/converge"
	"rotator/internal/credential"
	"rotator/internal/evict"
	"rotator/internal/fault"
	"rotator/internal/finding"
	"rotator/internal/health"
	"rotator/internal/hook"
	"rotator/internal/intent"
	"rotator/internal/kube"
	"rotator/internal/observe"
	"rotator/internal/preview"
	"rotator/internal/progress"
	"rotator/internal/roll"
	"rotator/internal/survey"
	"rotator/internal/timetable"
	"rotator/internal/wait"
	"rotator/pkg/phases"
)

const (
	pollEvery = 2 * time.Second
	attempts  = 5
	// serverSkew is how far API servers' clocks may differ before a new pod is taken for an old one, and restarted again.
	serverSkew = 250 * time.Millisecond
)

// Journal records what the steps do.
type Journal interface {
	Save(context.Context, func(*checkpoint.State)) error
	Edit(func(*checkpoint.State))
}

// Tools are what the steps of one run work with. Every write through them is fenced.
type Tools struct {
	observe.Picture
	Course      *intent.Course
	Credentials *credential.Set
	Survey      *survey.Surveyor
	Converge    *converge.Converger
	Health      *health.Monitor
	Journal     Journal
	Hook        hook.Announcer
	Cloud       roll.Cloud
	Kube        kube.Cluster
	Progress    progress.Reporter
	When        *timetable.Keeper
	// OldCallers asks the audit logs, if there are any, who would be locked out at distrust.
	OldCallers func(context.Context) ([]finding.Finding, error)

	// Timings is how long a machine takes to be replaced, for what fits a window.
	Timings roll.Timings
	// Seen is how long this run has seen things take.
	Seen preview.Seen
	// DriftHeld means that Karpenter's drift is or may be held, by this run or a killed one.
	DriftHeld bool
	// mastersPromoted means that this run has seen every master sign with the incoming keys.
	mastersPromoted bool
	// plainlyLater is when the clocks will have passed what a new machine's or pod's age is compared with.
	plainlyLater time.Time
}

// Run carries out one step of a phase.
func Run(ctx context.Context, t *Tools, phase phases.Phase, step phases.Step) error {
	t.Progress.Step(preview.StepText(t.Course, step))
	defer t.noteTook()
	if err := awaitTurn(ctx, t, phase, step); err != nil {
		return err
	}
	return Retry(ctx, t.Progress, func(ctx context.Context) error {
		if err := prepare(ctx, t, step); err != nil {
			return err
		}
		return perform(ctx, t, phase, step.Action, step.Trust)
	})
}

func prepare(ctx context.Context, t *Tools, step phases.Step) error {
	// An emergency does without the API until it has replaced the masters.
	if state := t.state(); state.Emergency() && (!state.Phases.Done(phases.Regenerate) || step.Action == phases.TerminateMasters) {
		return nil
	}
	if err := awaitAPI(ctx, t); err != nil {
		return err
	}
	return t.Health.Keep(ctx)
}

func perform(ctx context.Context, t *Tools, phase phases.Phase, action phases.Action, at phases.Trust) error {
	switch action {
	case phases.Gate:
		return gate(ctx, t, phase, at)
	case phases.WriteKeys:
		return writeKeys(ctx, t, phase, at)
	case phases.Deliver:
		return t.until(ctx, func(ctx context.Context) (wait.State, error) { return t.Credentials.Deliver(ctx, at) })
	case phases.ReplaceMasters, phases.RepairMasters:
		return replaceMasters(ctx, t, at)
	case phases.ReplaceNodes:
		return replaceNodes(ctx, t, at)
	case phases.ReplaceBastions:
		return replaceBastions(ctx, t, at)
	case phases.TerminateMasters:
		return terminateMasters(ctx, t, at)
	case phases.FenceNodes:
		return t.roller(at).FenceNodes(ctx)
	case phases.TerminateNodes:
		return terminateNodes(ctx, t, at)
	case phases.AwaitRootCA:
		return awaitRootCA(ctx, t)
	case phases.PatchKubelets:
		return patchKubelets(ctx, t)
	case phases.AwaitKubelets:
		return awaitKubelets(ctx, t)
	case phases.UnpatchKubelets:
		return unpatchKubelets(ctx, t)
	case phases.ReissueTokens:
		return reissueTokens(ctx, t)
	case phases.RestartPods:
		return restartPods(ctx, t, at)
	case phases.DeletePods:
		return deletePods(ctx, t, at)
	case phases.RewriteEncrypted:
		return t.Credentials.RewriteEncrypted(ctx)
	case phases.PruneAggregation:
		return t.Credentials.PruneAggregation(ctx)
	case phases.Prove:
		return prove(ctx, t, phase)
	}
	return fmt.Errorf("unknown step %q", action)
}

// Retry rides out a passing failure, such as an API server that was just replaced.
func Retry(ctx context.Context, reporter interface{ Warn(message string) }, do func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := do(ctx)
		if _, decided := errors.AsType[*fault.Error](err); err == nil || decided || ctx.Err() != nil {
			return err
		}
		if attempt == attempts {
			hint := "mend that"
			if strings.Contains(err.Error(), "webhook") {
				hint = "mend that admission webhook, or set its failurePolicy to Ignore for now"
			}
			return fault.Failed.Errorf("%w", err).WithHint("%s, then run the same command again to resume", hint)
		}
		reporter.Warn(fmt.Sprintf("trying again: %v", err))
		if err := wait.Sleep(ctx, time.Second<<attempt); err != nil {
			return err
		}
	}
}

// UnsafeStretch says why the rotation should not stop where it is, or "".
func (t *Tools) UnsafeStretch() string { return t.Course.UnsafeStretch(t.mastersPromoted) }

// HoldTimeoutIfUnsafe lets --timeout end the run only at a safe point.
func (t *Tools) HoldTimeoutIfUnsafe() { t.Course.Timeout.Hold(t.UnsafeStretch()) }

// awaitClocks comes before a machine or a pod is replaced, or its replacement could be taken for an old one.
func (t *Tools) awaitClocks(ctx context.Context) error {
	return wait.Sleep(ctx, max(time.Until(t.plainlyLater), time.Until(t.Converge.PlainlyLater)))
}

func (t *Tools) state() *checkpoint.State { return t.Course.State() }

func (t *Tools) until(ctx context.Context, look func(context.Context) (wait.State, error)) error {
	return wait.Loop{Every: pollEvery, Patience: t.Course.Patience(), Report: t.Progress.Waiting, Rest: t.When.Rest}.Until(ctx, look)
}

// patienceWithPods allows for the time in which a Service's load balancer takes up a new target, and nothing else advances.
func (t *Tools) patienceWithPods() time.Duration {
	if len(t.API.Services()) > 0 {
		return t.Course.Patience() + t.Course.BalancerLag()
	}
	return t.Course.Patience()
}

// judged is the cluster for one step's evictions.
func (t *Tools) judged(kind evict.Kind) kube.Cluster {
	return evict.New(t.Kube, kind, t.Health.Judge, t.Health.Revise)
}
