package labtest

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Env is the operator's environment, with the lab's programs first on PATH and no HOME.
func (l *Lab) Env() []string {
	return append(slices.Clone(l.info.Env), "PATH="+l.Dir.Bin()+":"+os.Getenv("PATH"))
}

// Command prepares rotator, kops, kubectl or any other program to run in the lab's environment,
// from a new and empty home directory. It is killed when the test ends.
func (l *Lab) Command(program string, args ...string) *exec.Cmd {
	l.t.Helper()
	if binaries[program] != nil {
		program = Binary(l.t, program)
	} else if own, err := exec.LookPath(filepath.Join(l.Dir.Bin(), program)); err == nil {
		program = own
	}
	cmd := exec.CommandContext(l.t.Context(), program, args...)
	cmd.Dir = l.t.TempDir()
	cmd.Env = append(l.Env(), "HOME="+cmd.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a Command to its end, whatever its exit code.
func (l *Lab) Run(program string, args ...string) Result {
	l.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := l.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		l.must(err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// MustRun runs a Command that must succeed, and returns its standard output.
func (l *Lab) MustRun(program string, args ...string) string {
	l.t.Helper()
	result := l.Run(program, args...)
	if result.ExitCode != 0 {
		l.t.Fatalf("%s %s exited with %d\n%s%s", program, strings.Join(args, " "), result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Eventually fails the test with check's last error, unless check succeeds in time.
func (l *Lab) Eventually(within time.Duration, check func() error) {
	l.t.Helper()
	deadline := time.Now().Add(within)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("after %s: %v", within, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
