package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"rotator/internal/fault"
)

const resumeHint = "run the same command again to go on"

// cancelOnSignal keeps catching signals after the first, because a second
// Ctrl-C must not cut a running `kops update` short either.
func cancelOnSignal(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case received := <-signals:
			code := fault.Interrupted
			if received == syscall.SIGTERM {
				code = fault.Terminated
			}
			cancel(code.Errorf("stopped by a signal (%v)", received).WithHint(resumeHint))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// outliveTerminal keeps a closed pipe or a lost connection from killing rotator, and
// with it an update. Ctrl-C ends a `| tee` first, and the next line would do just that.
func outliveTerminal(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // signal.Ignore would be inherited by kops and hooks
	hangUp := make(chan os.Signal, 1)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(hangUp, syscall.SIGHUP)
	}
	go func() {
		select {
		case <-hangUp:
			cancel(fault.Terminated.Errorf("stopped because the terminal went away").WithHint(resumeHint))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
