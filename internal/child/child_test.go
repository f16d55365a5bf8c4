package child_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"rotator/internal/child"
	"rotator/internal/fault"
)

// TestMain plays rotator when asked to. Its child and grandchild hold its output open while they live.
func TestMain(m *testing.M) {
	script := os.Getenv("CHILD_TEST_SCRIPT")
	if script == "" {
		os.Exit(m.Run())
	}
	command := child.Shell(script)
	command.Stdout = os.Stdout
	if err := child.Run(context.Background(), command, 0); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), "CHILD_TEST_SCRIPT=sleep 30 & echo started; wait")
	output, err := parent.StdoutPipe()
	if err != nil || parent.Start() != nil {
		t.Fatal("cannot start the parent")
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	killed := time.Now()
	if err := parent.Process.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(output); err != nil || time.Since(killed) > 15*time.Second {
		t.Errorf("the grandchild lived on for %v: %v", time.Since(killed), err)
	}
	_ = parent.Wait() // it was killed
}

func TestTheContextEndsAChild(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := child.Run(ctx, child.Shell("sleep 30"), time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAChildThatRunsTooLongMayTidyUpButNotStay(t *testing.T) {
	command := child.Shell(`trap 'echo tidied; exit' TERM; (trap '' TERM; sleep 20; echo stayed) & wait`)
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	command.Stdout = input
	err = child.Run(t.Context(), command, 2*time.Second)
	input.Close()
	said, _ := io.ReadAll(output)
	if string(said) != "tidied\n" || !strings.Contains(fault.HintOf(err), "--wait-timeout") {
		t.Errorf("it said %q, and ended with %v", said, err)
	}
}
