package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Child is the command of `rotator sync -- CMD`. As a Notifier, it restarts.
type Child struct {
	Command        []string
	KeysAsEnv      bool
	StopTimeout    time.Duration // from SIGTERM to SIGKILL
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Log            *slog.Logger

	pid       int // 0 while there is no process
	done      chan error
	variables Files // the keys that the process has as variables
}

// Find is the Finder of the child.
func (c *Child) Find() ([]int, error) { return []int{c.pid}, nil }

// Notify replaces the child, unless it can tell that this would be in vain. If no new one starts, the sidecar ends.
func (c *Child) Notify(ctx context.Context, change Change) error {
	if err := c.obstacle(change); err != nil {
		return fmt.Errorf("the command keeps running as it is: %w", err)
	}
	ended := c.stop()
	if ctx.Err() != nil {
		// The sidecar was told to stop meanwhile, so this child was the last.
		c.endWith(ended)
		return ctx.Err()
	}
	err := c.start(change.Files)
	if err != nil {
		c.endWith(err)
	}
	return err
}

func (c *Child) obstacle(change Change) error {
	if _, err := exec.LookPath(c.Command[0]); err != nil || !c.KeysAsEnv {
		return err
	}
	_, refused := chooseVariables(byKey(change.Files), c.variables, kernelLimits(c.Command))
	var stuck error
	for _, key := range change.Keys {
		if refused[key] == "" || c.variables[key] == nil {
			return nil // a new process would have something new
		}
		stuck = errors.Join(stuck, fmt.Errorf("the key %s cannot be a variable: %s", key, refused[key]))
	}
	return stuck
}

// endWith leaves no process, and an outcome for exited or stop to give.
func (c *Child) endWith(outcome error) {
	c.pid, c.done = 0, make(chan error, 1)
	c.done <- outcome
}

func (c *Child) start(files Files) error {
	command := exec.Command(c.Command[0], c.Command[1:]...)
	command.Stdin, command.Stdout, command.Stderr = c.Stdin, c.Stdout, c.Stderr
	command.Env = c.environment(files)
	// A group of its own lets a restart end what a wrapper script started too.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.WaitDelay = time.Second
	if err := command.Start(); err != nil {
		return fmt.Errorf("cannot start %s: %w", c.Command[0], err)
	}

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for received := range signals {
			_ = command.Process.Signal(received)
		}
	}()
	done := make(chan error, 1)
	go func() {
		err := command.Wait()
		signal.Stop(signals)
		close(signals)
		done <- err
	}()
	c.pid, c.done = command.Process.Pid, done
	return nil
}

func (c *Child) environment(files Files) []string {
	environment := os.Environ()
	if !c.KeysAsEnv {
		return environment
	}
	variables, refused := chooseVariables(byKey(files), c.variables, kernelLimits(c.Command))
	c.variables = variables
	for key, why := range refused {
		if variables[key] != nil {
			c.Log.Warn("this key cannot be a variable now, so the variable keeps its earlier value", "key", key, "why", why)
		} else {
			c.Log.Warn("this key cannot be a variable, so it is only a file", "key", key, "why", why)
		}
	}
	for key, value := range variables {
		environment = append(environment, key+"="+string(value))
	}
	return environment
}

func (c *Child) started() bool { return c.done != nil }

// pending reports whether there is a child that has yet to start.
func (c *Child) pending() bool { return c != nil && !c.started() }

func (c *Child) exited() <-chan error {
	if c == nil {
		return nil
	}
	return c.done
}

// stop ends the child's process group, and returns how the child ended.
func (c *Child) stop() error {
	if c == nil || !c.started() {
		return nil
	}
	if c.pid == 0 {
		return <-c.done
	}
	group := -c.pid
	_ = syscall.Kill(group, syscall.SIGTERM)
	deadline := time.AfterFunc(c.StopTimeout, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
	defer deadline.Stop()
	err := <-c.done
	_ = syscall.Kill(group, syscall.SIGKILL) // whatever it left behind
	return err
}
