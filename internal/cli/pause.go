package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/pause"
	"rotator/internal/report"
	"rotator/internal/text"
)

func newPause() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause",
		Short: "Stop a rotation at its next safe point, until resume",
		Long: `Tell the run that is at work, on any machine, to stop at its next safe point with
exit code 5. No rotation goes on or starts until 'rotator resume'. It returns at
once, and needs no --yes.

An emergency is never paused, and a rollback only by a pause that comes after
its start.`,
		Example: `  rotator pause --reason INC-2041

  # See whether the run has stopped
  rotator status`,
	}
	order := &pause.Order{Paused: true}
	command.Flags().Var(parsed(&order.Reason, "text", parseReason), "reason", "why, for whoever runs into the pause")
	return giving(order, command)
}

func newResume() *cobra.Command {
	return giving(&pause.Order{}, &cobra.Command{
		Use:   "resume",
		Short: "Lift a pause",
		Long: `Lift the pause that 'rotator pause' set. It runs nothing itself: the next
'rotator rotate --yes', by hand or by a scheduled job, goes on with the rotation.`,
		Example: `  rotator resume
  rotator rotate --yes`,
	})
}

// giving makes a command store an order. It reads no key and no checkpoint, so it works whatever state those are in.
func giving(order *pause.Order, command *cobra.Command) *cobra.Command {
	f := addClusterFlags(command)
	f.target = connect.Target{StoreOnly: true}
	command.RunE = func(command *cobra.Command, _ []string) error {
		s, err := f.open(command.Context(), command)
		if err != nil {
			return err
		}
		order.Who, order.At = who(), time.Now()
		before, err := pause.Give(command.Context(), s.edges.Store, s.edges.Cluster.URL(pause.File), *order)
		s.display.Close()
		if err != nil {
			return err
		}
		for _, line := range orderGiven(s.target.Name, *order, before) {
			fmt.Fprintln(command.OutOrStdout(), text.Plain(line))
		}
		return nil
	}
	return command
}

func orderGiven(cluster string, order pause.Order, before pause.State) []string {
	var lines []string
	switch {
	case order.Paused:
		lines = []string{cluster + " is paused until `rotator resume`. A run that is at work stops at its next safe point."}
	case before.Paused:
		lines = []string{cluster + " is no longer paused. The next `rotator rotate --yes` goes on."}
	default:
		return []string{cluster + " was not paused."}
	}
	if before.Paused {
		lines = append(lines, "It had been paused "+before.String())
	}
	return lines
}

// addPause puts a pause that holds into a status, which is still worth having without it.
func (s session) addPause(ctx context.Context, status *report.Status) {
	switch state, err := pause.Read(ctx, s.edges.Store, s.edges.Cluster.URL(pause.File)); {
	case err != nil:
		status.Gaps = append(status.Gaps, "whether there is a pause: "+err.Error())
	case state.Unreadable != "":
		status.Pause = &report.Pause{Reason: state.String()}
	case state.Paused:
		status.Pause = &report.Pause{Who: state.Who, Reason: state.Reason, At: state.At}
	}
}
