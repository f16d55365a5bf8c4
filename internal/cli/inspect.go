package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/fault"
	"rotator/internal/inspect"
	"rotator/internal/report"
	"rotator/internal/summary"
)

func newInspect() *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect",
		Short: "List every credential with its age and expiry",
		Long: `Say what expires next, and whether a rotation is unfinished. List every
credential with its state, age, expiry and signer, the certificates that the API
servers present, and what rotator does not rotate. It works while the API is
down, and without --publish it changes nothing.`,
		Example: `  rotator inspect --name prod.example.com --state s3://example-state

  # For a scheduled job: exit with 3 when a rotation is due
  rotator inspect --fail-within 90d --max-age 365d

  # Renew the summary that 'rotator fleet' reads
  rotator inspect --publish`,
	}
	var limits inspect.Limits
	var publish bool
	inSection(command, "Limits, which end in exit code 3", func() {
		command.Flags().Var(parsed(&limits.FailWithin, "duration", parseAge), "fail-within", "fail if a trusted key or a machine's certificate expires within this time, or no API server answers")
		command.Flags().Var(parsed(&limits.MaxAge, "duration", parseAge), "max-age", "fail if a credential that is still trusted is older than this")
	})
	reading(connect.Target{}, func(ctx context.Context, s session) (report.Inspection, error) {
		if publish {
			return s.inspectAndPublish(ctx, limits)
		}
		return s.inspect(ctx, limits)
	}, command)
	inSection(command, "Output", func() {
		command.Flags().BoolVar(&publish, "publish", false, "also write a summary without secrets to the state store, for 'rotator fleet'")
	})
	return command
}

func (s session) inspect(ctx context.Context, limits inspect.Limits) (report.Inspection, error) {
	status, err := s.records().Latest(ctx)
	if err != nil {
		return report.Inspection{}, err
	}
	inspection, err := inspect.Cluster(ctx, s.edges, limits)
	inspection.Rotation = status.Standing()
	return inspection, err
}

// inspectAndPublish publishes even if a limit is exceeded, since the fleet should show just that.
func (s session) inspectAndPublish(ctx context.Context, limits inspect.Limits) (inspection report.Inspection, verdict error) {
	err := summary.Publish(ctx, s.edges.Store, s.summaryURLs(), func(ctx context.Context) (summary.Summary, error) {
		if inspection, verdict = s.inspect(ctx, limits); inspection.Empty() {
			return summary.Summary{}, verdict
		}
		return summary.New(inspection.Cluster, inspect.LifetimesIn(inspection), inspection.Rotation, inspection.At), nil
	})
	if err != nil && !inspection.Empty() {
		hint := cmp.Or(fault.HintOf(err), "run the same command again")
		return inspection, fault.Failed.Errorf("the summary was not published: %w", err).WithHint("%s", hint)
	}
	return inspection, verdict
}

func (s session) summaryURLs() []string {
	stateStore, _ := connect.StateStoreURL(s.target.StateStore) // the session was opened with it
	return summary.URLs(stateStore+"/"+s.target.Name, s.edges.Cluster.URL())
}
