package labtest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// binaries are built once for each test process. The go command leaves one that is up to date alone.
var binaries = map[string]func() (string, error){
	"lab":     sync.OnceValues(func() (string, error) { return build("lab", "./integration/cmd/lab/...") }),
	"rotator": sync.OnceValues(func() (string, error) { return build("rotator", "./cmd/rotator") }),
}

// Binary builds bin/lab or bin/rotator and returns its path. It skips the test under -short.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a lab, which -short leaves out")
	}
	path, err := binaries[name]()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func build(name, packages string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	cmd := exec.Command("go", "build", "-o", "bin/", packages)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", packages, err, output)
	}
	return filepath.Join(root, "bin", name), nil
}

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
	for deadline := time.Now().Add(within); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("after %s: %v", within, err)
		}
	}
}
