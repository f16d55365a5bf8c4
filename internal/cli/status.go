package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"rotator/internal/checkpoint"
	"rotator/internal/connect"
	"rotator/internal/fault"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/rotation"
	"rotator/internal/text"
	"rotator/internal/wait"
	"rotator/internal/words"
)

// watchEvery is half of the longest that a run leaves the checkpoint unwritten.
const watchEvery = 5 * time.Second

type statusFlags struct {
	id               string
	evictions, watch bool
	idleLimit        time.Duration
}

func newStatus() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show where a rotation stands and why, or its audit record",
		Long: `Show what the latest rotation is doing or why it stopped, with its phases, keys,
runs and machines. Once it has finished, this is its audit record, with the
proof. It changes nothing.`,
		Example: `  rotator status

  # Follow a run on another machine
  rotator status --watch

  # For a scheduled job: exit with 3 if the rotation is stuck
  rotator status --fail-if-idle 36h

  # Keep the audit record of an earlier rotation
  rotator status --id 2027-spring -o markdown > rotation.md

  # In a script
  rotator status -o json | jq -r .condition`,
	}
	f := &statusFlags{}
	inSection(command, "What to show", func() {
		flags := command.Flags()
		flags.Var(word(&f.id, "name"), "id", "the rotation, as 'rotator history' names it (default: the latest)")
		flags.BoolVar(&f.evictions, "evictions", false, "list every pod that was evicted")
		flags.BoolVarP(&f.watch, "watch", "w", false, "follow a run to its end; exit with 0 if the rotation is over then, 5 if it paused, 3 if it was refused, or else 1")
		flags.Var(parsed(&f.idleLimit, "duration", parseLimit), "fail-if-idle", "exit with 3 if the rotation is unfinished and has not advanced for this long, unless a run waits on purpose")
	})
	return reading(connect.Target{StoreOnly: true}, f.read, command)
}

func (f *statusFlags) read(ctx context.Context, s session) (_ report.Status, err error) {
	var earlier *checkpoint.State
	if f.id != "" {
		if earlier, err = s.records().Earlier(ctx, f.id); err != nil {
			return report.Status{}, err
		}
	}
	if f.watch && earlier == nil {
		if err := f.follow(ctx, s.records().Latest, s.display); err != nil {
			return report.Status{}, err
		}
	}
	var status report.Status
	if earlier != nil {
		status, err = rotation.EarlierStatus(ctx, s.edges, earlier)
	} else {
		status, err = rotation.Status(ctx, s.edges)
	}
	if err != nil {
		return report.Status{}, err
	}
	s.records().AddRefusals(ctx, &status)
	if earlier == nil {
		s.addPause(ctx, &status)
	}
	if f.evictions {
		if err := s.records().AddEvictions(ctx, &status); err != nil {
			return report.Status{}, err
		}
	}
	return status, f.verdict(status)
}

// follow shows a run's progress as that run does, until it ends or is idle.
func (f *statusFlags) follow(ctx context.Context, latest func(context.Context) (report.Status, error), display progress.Reporter) error {
	var shown report.Activity
	for {
		status, err := latest(ctx)
		if err != nil || !status.Condition.Live() || f.idle(status) != nil {
			return err
		}
		now := status.Activity
		if now.Phase = cmp.Or(now.Phase, status.NextPhase); now.Phase != shown.Phase {
			display.Begin(words.Map(status.Phases, func(phase report.Phase) string { return phase.Name }), phasesDone(status), 0)
			display.Phase(now.Phase)
		}
		if now.Step != "" && (now.Step != shown.Step || now.Phase != shown.Phase) {
			display.Step(now.Step)
		}
		display.Count(now.Of, now.Done, now.Total)
		display.Waiting(now.WaitingFor)
		shown = now
		if err := wait.Sleep(ctx, watchEvery); err != nil {
			return err
		}
	}
}

func phasesDone(status report.Status) (done int) {
	for _, phase := range status.Phases {
		if phase.State == report.PhaseDone {
			done++
		}
	}
	return done
}

func (f *statusFlags) idle(status report.Status) error {
	idle := time.Since(status.AdvancedAt)
	if f.idleLimit == 0 || !status.Condition.Unfinished() || status.Condition == report.IsWaiting || idle <= f.idleLimit {
		return nil
	}
	return fault.Refused.Errorf("the rotation %s has not advanced for %s: %s", status.RotationID, text.Span(idle), status.Standing()).
		WithHint("the report says what it waits for, or why it stopped")
}

func (f *statusFlags) verdict(status report.Status) error {
	if err := f.idle(status); err != nil || !f.watch || !status.Condition.Unfinished() {
		return err
	}
	kind := fault.Failed
	switch status.Condition {
	case report.IsPaused, report.IsRunning, report.IsWaiting: // another run may have begun just as the watched one ended
		kind = fault.Paused
	case report.IsRefused:
		kind = fault.Refused
	}
	return kind.Errorf("the rotation %s is unfinished: %s", status.RotationID, status.Standing()).WithHint("the report says why")
}
