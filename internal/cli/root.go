// Package cli defines rotator's commands.
package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"rotator/internal/cli/exitcode"
	"rotator/internal/cli/flagcheck"
	"rotator/internal/cli/workloads"
	"rotator/internal/fault"
	"rotator/internal/progress"
)

const logFormatFlag = "log-format"

// Main runs one command line and returns its exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := cancelOnSignal(context.Background())
	defer stop()

	// client-go would write its retries through the progress display.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	root := NewRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	accepted := false // an error before that is cobra's, about the command line
	root.PersistentPreRun = func(*cobra.Command, []string) { accepted = true }

	command, err := root.ExecuteContextC(ctx)
	// A child's status stands even after a signal, since a container's should be its program's.
	_, childEnded := errors.AsType[*exitcode.ChildError](err)
	switch {
	case err == nil:
		return exitcode.Of(nil)
	case !accepted && fault.HintOf(err) == "":
		err = fault.Usage.Errorf("%w", err).WithHint("%s", seeHelp(command))
	case ctx.Err() != nil && !childEnded:
		err = context.Cause(ctx)
	}
	progress.Failure(stderr, logFormatOf(command), err, exitcode.Of(err))
	return exitcode.Of(err)
}

// NewRoot returns the command tree.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "rotator",
		Short:         "Replace every credential of a kOps cluster on AWS",
		Long:          rootHelp,
		Example:       rootExample,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newInspect(), newRotate(), newStatus(), newHistory(), newVerify(), newRollback(), newPause(), newResume(), newFleet(), newKubeconfig(), newCABundle())
	root.AddCommand(workloads.NewConsumers(&holders{}), flagcheck.LetLaterOverride(workloads.NewController()), workloads.NewSync(), workloads.NewMigrate(), newVersion())
	return withHelpAndHints(root)
}

func logFormatOf(command *cobra.Command) progress.Format {
	if flag := command.Flags().Lookup(logFormatFlag); flag != nil {
		return progress.Format(strings.ToLower(flag.Value.String()))
	}
	return progress.Auto
}
