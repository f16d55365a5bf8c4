// Package child runs programs that Ctrl-C does not reach and that never outlive rotator.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"rotator/internal/fault"
)

// watchdog leads the child's process group. Its input closes without a line
// when rotator dies, even by SIGKILL, and it then ends the whole group.
const watchdog = `trap '' TERM; read -r _ || kill -s KILL 0`

const (
	// timeToTidyUp lets a program that ran too long release its locks, as Terraform does.
	timeToTidyUp = 5 * time.Second
	// timeToDie bounds the wait for a program that rotator may not kill, such as one that became root.
	timeToDie = 2 * time.Second
)

// Run runs a command in a process group of its own. It ends that group if ctx ends, if the
// command asks a question on the terminal, or once it has run for a limit other than 0.
func Run(ctx context.Context, command *exec.Cmd, limit time.Duration) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	group, err := newGroup()
	if err != nil {
		return err
	}
	defer group.release()
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group.id}
	command.WaitDelay = time.Second // something that it left behind may hold its output open
	if err := command.Start(); err != nil {
		return err
	}
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		failure = command.Wait()
		if command.ProcessState != nil && command.ProcessState.Success() { // even if WaitDelay ran out
			failure = nil
		}
	}()
	var overdue <-chan time.Time
	if limit > 0 {
		overdue = time.After(limit)
	}

	select {
	case <-ended:
		return failure
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-group.prompted:
		err = fault.Failed.Errorf("it asked a question on the terminal, which it cannot use under rotator").
			WithHint("sign in beforehand (as with `sudo -v`, ssh-agent or `aws sso login`), then run the same command again")
	case <-overdue:
		err = fault.Failed.Errorf("it was ended after %v, the limit that --wait-timeout sets", limit).
			WithHint("find what it waits for, or raise --wait-timeout, then run the same command again")
		group.signal(syscall.SIGTERM, ended, timeToTidyUp)
	}
	group.signal(syscall.SIGKILL, ended, timeToDie)
	return err
}

// group is a process group in the terminal's background, led by a watchdog.
type group struct {
	id       int
	lifeline *os.File
	prompted chan struct{} // closed when a member tries to read the terminal, or to turn off its echo
}

func newGroup() (*group, error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	leader := exec.Command("/bin/sh", "-c", watchdog)
	leader.Stdin, leader.SysProcAttr = input, &syscall.SysProcAttr{Setpgid: true}
	if err := leader.Start(); err != nil {
		lifeline.Close()
		return nil, err
	}
	g := &group{id: leader.Process.Pid, lifeline: lifeline, prompted: make(chan struct{})}
	go func() {
		if g.awaitTerminalStop() {
			close(g.prompted)
		}
		_ = leader.Wait() // its status says nothing about the command
	}()
	return g, nil
}

// awaitTerminalStop is false once the leader has ended. The kernel stops a whole
// group when one member uses the terminal, so the leader tells for all of them.
func (g *group) awaitTerminalStop() bool {
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(g.id, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil || status.Exited() || status.Signaled():
			return false
		case status.StopSignal() == syscall.SIGTTIN || status.StopSignal() == syscall.SIGTTOU:
			return true
		}
	}
}

// signal waits a while for the command to end.
func (g *group) signal(signal syscall.Signal, ended <-chan struct{}, patience time.Duration) {
	_ = syscall.Kill(-g.id, signal) // it fails only if nothing is left that rotator may end
	select {
	case <-ended:
	case <-time.After(patience):
	}
}

// release lets the watchdog go without killing what the command left running.
func (g *group) release() {
	fmt.Fprintln(g.lifeline)
	g.lifeline.Close()
}

// Shell returns a command that runs the operator's script with extra environment variables.
func Shell(script string, env ...string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", script)
	command.Env = append(os.Environ(), env...)
	return command
}
