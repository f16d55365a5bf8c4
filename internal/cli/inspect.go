package cli

import (
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/inspect"
	"rotator/internal/report"
	"rotator/internal/rotation"
)

func newInspect() *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect",
		Short: "List every credential with its age and expiry",
		Long: `List every credential with its state, age, expiry and signer, the certificates
that the API servers present, and what rotator does not rotate. It changes
nothing, and works while the API is down.`,
		Example: `  rotator inspect --name prod.example.com --state s3://example-state

  # For a scheduled job: exit with 3 when a rotation is due
  rotator inspect --fail-within 90d --max-age 365d`,
	}
	var limits inspect.Limits
	inSection(command, "Limits, which end in exit code 3", func() {
		command.Flags().Var(parsed(&limits.FailWithin, "duration", parseAge), "fail-within", "fail if a trusted key or a machine's certificate expires within this time, or no API server answers")
		command.Flags().Var(parsed(&limits.MaxAge, "duration", parseAge), "max-age", "fail if a credential that is still trusted is older than this")
	})
	return reading(connect.Target{}, func(ctx context.Context, edges rotation.Edges) (report.Inspection, error) {
		return inspectCluster(ctx, edges, limits)
	}, command)
}

func inspectCluster(ctx context.Context, edges rotation.Edges, limits inspect.Limits) (report.Inspection, error) {
	status, err := readStatus(ctx, edges)
	if err != nil {
		return report.Inspection{}, err
	}
	inspection, err := inspect.Cluster(ctx, edges, limits)
	inspection.Rotation = status.Standing()
	return inspection, err
}
