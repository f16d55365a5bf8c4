// Package cli defines rotator's commands.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"rotator/internal/exit"
)

// Main runs one command line and returns its exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := cancelOnSignal(context.Background())
	defer stop()

	root := NewRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return int(exit.Done)
	case !parsed:
		err = exit.Usage.Errorf("%w", err).WithHint("see `%s --help`", command.CommandPath())
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	printError(stderr, err)
	return int(exit.CodeOf(err))
}

// NewRoot returns the command tree.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "rotator",
		Short:         "Replace every credential of a kOps cluster on AWS",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	return root
}

func printError(w io.Writer, err error) {
	fmt.Fprintf(w, "rotator: %v\n", err)
	if hint := exit.HintOf(err); hint != "" {
		fmt.Fprintf(w, "hint: %s\n", hint)
	}
}

// cancelOnSignal keeps catching signals after the first, because a second
// Ctrl-C must not cut a running `kops update` short either.
func cancelOnSignal(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case received := <-signals:
			code := exit.Interrupted
			if received == syscall.SIGTERM {
				code = exit.Terminated
			}
			cancel(code.Errorf("stopped by a signal (%v)", received).WithHint("run the same command again to go on"))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}
