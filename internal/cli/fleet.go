package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/fault"
	"rotator/internal/fleet"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/text"
)

const (
	prometheusFormat report.Format = "prometheus"
	// defaultStaleAfter leaves a weekly job a day to spare.
	defaultStaleAfter = 8 * text.Day
	defaultPatience   = 10 * time.Second
)

type fleetFlags struct {
	clusterFlags
	stores   []string
	limits   fleet.Limits
	patience time.Duration
}

func newFleet() *cobra.Command {
	command := &cobra.Command{
		Use:   "fleet",
		Short: "List every cluster's next expiry, key age and rotation",
		Long: `List every cluster of one or more state stores. It needs no access to keys: it
reads only the summaries that 'rotate' and 'inspect --publish' write, and shows
how old each is. It changes nothing.

Whatever cannot be read is a row, and ends in exit code 1. Otherwise it exits
with 3 if a credential has expired, a rotation stands still unplanned, or a
limit is exceeded.`,
		Example: `  rotator fleet --state s3://example-state --state s3://example-state-eu

  # For a scheduled job: exit with 3 when any rotation is due
  rotator fleet --fail-within 90d --max-age 365d

  # For node_exporter's textfile collector
  rotator fleet -o prometheus > rotator.tmp; mv rotator.tmp rotator.prom`,
	}
	f := &fleetFlags{clusterFlags: clusterFlags{output: report.Table}, limits: fleet.Limits{StaleAfter: defaultStaleAfter}, patience: defaultPatience}
	flags := command.Flags()
	inSection(command, "Stores", func() {
		flags.StringSliceVar(&f.stores, "state", nil, "a state store's `url`, as s3://BUCKET; may be repeated (default $KOPS_STATE_STORE)")
		flags.Var(parsed(&f.patience, "duration", parseLimit), "timeout", "give up on a store or a cluster that has not answered after this long (default 10s)")
	})
	inSection(command, "Limits, which end in exit code 3", func() {
		flags.Var(parsed(&f.limits.FailWithin, "duration", parseAge), "fail-within", "fail if a trusted key or a machine's certificate expires within this time")
		flags.Var(parsed(&f.limits.MaxAge, "duration", parseAge), "max-age", "fail if a credential that is still trusted is older than this")
		flags.Var(parsed(&f.limits.StaleAfter, "duration", parseLimit), "stale-after", "fail if a summary is older than this (default 8d)")
	})
	inSection(command, "Output", func() {
		choiceFlag(command, &f.output, "output", "o", "format", []report.Format{report.Table, report.JSON, report.Markdown, prometheusFormat},
			"the result on stdout: table, json, markdown or prometheus")
		f.addLogFormat(command)
	})
	command.RunE = func(command *cobra.Command, _ []string) error { return f.list(command) }
	return command
}

func (f *fleetFlags) list(command *cobra.Command) error {
	ctx := command.Context()
	stores, err := f.stateStores()
	if err != nil {
		return err
	}
	objects, err := connect.Stores(ctx)
	if err != nil {
		return err
	}
	display := progress.New(command.ErrOrStderr(), f.logFormat, "reading the fleet")
	rows := fleet.Reader{Store: objects, Patience: f.patience}.Read(ctx, stores)
	display.Close()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	document, verdict := f.limits.Judge(rows, time.Now())
	if f.output == prometheusFormat {
		return cmp.Or(fleet.WriteMetrics(command.OutOrStdout(), document), verdict)
	}
	return cmp.Or(report.Write(command.OutOrStdout(), f.output, document), verdict)
}

func (f *fleetFlags) stateStores() ([]string, error) {
	typed := f.stores
	if len(typed) == 0 {
		typed = text.List(os.Getenv("KOPS_STATE_STORE"))
	}
	if len(typed) == 0 {
		return nil, fault.Usage.Errorf("no state store was named").WithHint("pass --state s3://BUCKET, once for each store, or set KOPS_STATE_STORE")
	}
	var stores []string
	for _, each := range typed {
		url, err := connect.StateStoreURL(each)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(stores, url) {
			stores = append(stores, url)
		}
	}
	return stores, nil
}
