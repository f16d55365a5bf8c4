package cli

import (
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/cli/exitcode"
	"rotator/internal/connect"
	"rotator/internal/report"
	"rotator/internal/rotation"
)

func newStatus() *cobra.Command {
	return reading(connect.Target{StoreOnly: true}, readStatus, &cobra.Command{
		Use:   "status",
		Short: "Show where the latest rotation stands, or its audit record",
		Long: `Show the phases, keys, runs and machines of the latest rotation. Once that has
finished, this is its audit record, with the proof. It changes nothing.`,
		Example: `  rotator status

  # Keep the audit record
  rotator status -o markdown > rotation.md

  # In a script
  rotator status -o json | jq -r .state`,
	})
}

func readStatus(ctx context.Context, s session) (report.Status, error) {
	return withOutcomes(rotation.Status(ctx, s.edges))
}

// withOutcomes puts a word to the exit code that the audit record holds for each run.
func withOutcomes(status report.Status, err error) (report.Status, error) {
	for i, run := range status.Runs {
		if !run.EndedAt.IsZero() {
			status.Runs[i].Outcome = exitcode.KindOf(run.ExitCode)
		}
	}
	return status, err
}

func newVerify() *cobra.Command {
	verify := func(ctx context.Context, s session) (report.Proof, error) { return rotation.Verify(ctx, s.edges) }
	return reading(connect.Target{}, verify, &cobra.Command{
		Use:   "verify",
		Short: "Prove that the old credentials are refused",
		Long: `Try each old credential of the latest rotation against each verifier, on new
connections, with the new credential beside it as the control. It exits with 3
if an old one still works. A check that cannot be made is shown as unproven.`,
		Example: `  rotator verify

  # The checks that could not be made
  rotator verify -o json | jq '.checks[] | select(.old == "unproven")'`,
	})
}

// reading makes a command print the document that read returns.
func reading[D report.Document](target connect.Target, read func(context.Context, session) (D, error), command *cobra.Command) *cobra.Command {
	f := addClusterFlags(command)
	f.target = target
	f.addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		return f.printResult(ctx, command, func(s session) (report.Document, error) { return read(ctx, s) })
	}
	return command
}
