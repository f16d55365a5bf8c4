// Package child runs programs that Ctrl-C does not reach and that never outlive rotator.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// watchdog leads the child's process group. Its input closes without a line
// when rotator dies, even by SIGKILL, and it then ends the whole group.
const watchdog = `read -r _ || kill -s KILL 0`

// Run runs a command in a process group of its own, and kills that group if ctx ends.
func Run(ctx context.Context, command *exec.Cmd) error {
	leader := exec.Command("/bin/sh", "-c", watchdog)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return err
	}
	if err := leader.Start(); err != nil {
		return err
	}
	defer func() { _ = leader.Wait() }() // its status says nothing about the command
	defer lifeline.Close()
	stopWatching := context.AfterFunc(ctx, func() { lifeline.Close() })
	defer stopWatching()

	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	command.WaitDelay = time.Second // something that it left behind may hold its output open
	err = command.Start()
	if err == nil {
		if ctx.Err() != nil {
			_ = command.Process.Kill() // the watchdog may have fired before the command joined its group
		}
		err = command.Wait()
	}
	fmt.Fprintln(lifeline) // lets the watchdog go without killing anything
	switch {
	case command.ProcessState != nil && command.ProcessState.Success(): // even if WaitDelay ran out
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}

// Shell returns a command that runs the operator's script with extra environment variables.
func Shell(script string, env ...string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", script)
	command.Env = append(os.Environ(), env...)
	return command
}

const lastLines = 5

// keyLike matches a PEM block, even one that is cut short, or a long run of base64.
var keyLike = regexp.MustCompile(`(?s)-----BEGIN .*?(-----END [A-Z ]+-----|$)|[A-Za-z0-9+/_]{32,}=*`)

// WithoutKeys blanks whatever in a program's output could be a key.
func WithoutKeys(output string) string { return keyLike.ReplaceAllString(output, "[withheld]") }

// LastWords returns the end of a program's output, to follow an error, less
// whatever could be a key: kOps quotes a keyset that it cannot parse.
func LastWords(output string) string {
	lines := strings.Split(strings.TrimSpace(WithoutKeys(output)), "\n")
	if lines[0] == "" {
		return ""
	}
	return "\n  " + strings.Join(lines[max(0, len(lines)-lastLines):], "\n  ")
}
