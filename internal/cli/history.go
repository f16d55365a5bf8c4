package cli

import (
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/report"
)

func newHistory() *cobra.Command {
	list := func(ctx context.Context, s session) (report.History, error) { return s.records().List(ctx) }
	return reading(connect.Target{StoreOnly: true}, list, &cobra.Command{
		Use:   "history",
		Short: "List every rotation that is on record",
		Long: `List the cluster's rotations, the latest first: how each ended, when, why and
by whom. A record that cannot be read is a row, and an error as well. It changes
nothing.`,
		Example: `  rotator history

  # One of them in full
  rotator status --id 2027-spring`,
	})
}
