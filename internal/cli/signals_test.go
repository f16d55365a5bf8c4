package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"rotator/internal/fault"
)

// The test runs itself as a process whose stderr nobody reads, and which is then hung up on.
func TestARunOutlivesItsTerminal(t *testing.T) {
	if os.Getenv("ROTATOR_TEST_ORPHAN") != "" {
		ctx, stop := outliveTerminal(t.Context())
		defer stop()
		fmt.Fprintln(os.Stderr, "progress")
		_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
		select {
		case <-ctx.Done():
		case <-time.After(30 * time.Second):
		}
		fmt.Println("cause", fault.KindOf(context.Cause(ctx)))
		return
	}
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("under nohup a hang-up is rightly ignored")
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	orphan := exec.Command(self, "-test.run="+t.Name())
	orphan.Env, orphan.Stderr = append(os.Environ(), "ROTATOR_TEST_ORPHAN=1"), writer
	if output, err := orphan.Output(); err != nil || !strings.HasPrefix(string(output), "cause terminated\n") {
		t.Errorf("it ended with %v after printing %q", err, output)
	}
}
