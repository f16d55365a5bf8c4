package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"rotator/internal/connect"
	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/internal/progress"
	"rotator/internal/report"
	"rotator/internal/rotation"
)

// clusterFlags are those of every command that reads a cluster.
type clusterFlags struct {
	target    connect.Target
	output    report.Format
	logFormat progress.Format
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	f := &clusterFlags{output: report.Table}
	inSection(command, "Cluster", func() {
		f.addNameAndState(command)
		flags := command.Flags()
		flags.Var(parsed(&f.target.Kubeconfig, "file", parsePath), "kubeconfig", "where to find the API's address; its credentials are not used (default $KUBECONFIG or ~/.kube/config)")
		flags.Var(word(&f.target.Context, "name"), "context", "the context with that address (default: the one named like the cluster, never the current one)")
	})
	inSection(command, "Output", func() { f.addLogFormat(command) })
	return f
}

func (f *clusterFlags) addNameAndState(command *cobra.Command) {
	command.Flags().Var(word(&f.target.Name, "name"), "name", "the cluster's name (default $KOPS_CLUSTER_NAME)")
	command.Flags().Var(word(&f.target.StateStore, "url"), "state", "the state store, as s3://BUCKET (default $KOPS_STATE_STORE)")
}

func (f *clusterFlags) addLogFormat(command *cobra.Command) {
	f.logFormat = progress.Auto
	choiceFlag(command, &f.logFormat, logFormatFlag, "", "format", []progress.Format{progress.Auto, progress.Plain, progress.JSON},
		"progress and errors on stderr: auto (live on a terminal), plain or json")
}

func (f *clusterFlags) addOutputFlag(command *cobra.Command) {
	inSection(command, "Output", func() {
		choiceFlag(command, &f.output, "output", "o", "format", []report.Format{report.Table, report.JSON, report.Markdown},
			"the result on stdout: table, json or markdown")
	})
}

// session is an open cluster and the display of one command.
type session struct {
	edges    rotation.Edges
	endpoint kube.Endpoint
	target   connect.Target
	display  *progress.Display
}

// named is the target, with what the environment names in place of flags.
func (f *clusterFlags) named() connect.Target {
	target := f.target
	target.Name = cmp.Or(target.Name, strings.TrimSpace(os.Getenv("KOPS_CLUSTER_NAME")))
	target.StateStore = cmp.Or(target.StateStore, strings.TrimSpace(os.Getenv("KOPS_STATE_STORE")))
	return target
}

// open connects to the cluster. The caller closes the session's display.
func (f *clusterFlags) open(ctx context.Context, command *cobra.Command) (session, error) {
	s := session{target: f.named()}
	switch {
	case s.target.Name == "" && s.target.StateStore == "":
		return s, fault.Usage.Errorf("no cluster and no state store were named").
			WithHint("pass --name and --state, or set KOPS_CLUSTER_NAME and KOPS_STATE_STORE, as for kops")
	case s.target.Name == "":
		return s, fault.Usage.Errorf("no cluster was named").WithHint("pass --name or set KOPS_CLUSTER_NAME; `kops get clusters` lists the names")
	case s.target.StateStore == "":
		return s, fault.Usage.Errorf("no state store was named").WithHint("pass --state s3://BUCKET or set KOPS_STATE_STORE")
	}

	s.display = progress.New(command.ErrOrStderr(), f.logFormat, "reading "+s.target.Name)
	var err error
	if s.edges, s.endpoint, err = connect.Open(ctx, s.target); err != nil {
		s.display.Close()
		return s, err
	}
	s.edges.Progress, s.target.Name = s.display, s.edges.Cluster.Name
	return s, nil
}

// printResult prints the document that work returns, even beside an error: a refused plan is still a plan.
func (f *clusterFlags) printResult(ctx context.Context, command *cobra.Command, work func(session) (report.Document, error)) error {
	s, err := f.open(ctx, command)
	if err != nil {
		return err
	}
	document, err := work(s)
	s.display.Close()
	if document == nil || document.Empty() {
		return err
	}
	return cmp.Or(err, report.Write(command.OutOrStdout(), f.output, document))
}
