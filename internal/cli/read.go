package cli

import (
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/report"
	"rotator/internal/rotation"
)

func newVerify() *cobra.Command {
	verify := func(ctx context.Context, s session) (report.Proof, error) { return rotation.Verify(ctx, s.edges) }
	return reading(connect.Target{}, verify, &cobra.Command{
		Use:   "verify",
		Short: "Prove that the old credentials are refused",
		Long: `Try each old credential of the latest rotation against each verifier, on new
connections, with the new credential beside it as the control. It exits with 3
if an old one still works. A check that cannot be made is shown as unproven.
Where the machines cannot be reached, it starts a short-lived pod on each master.`,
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
