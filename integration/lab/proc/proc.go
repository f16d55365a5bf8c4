// Package proc runs the lab's child processes, none of which outlives the lab.
package proc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Spec describes a child process. It inherits no environment.
type Spec struct {
	Path string
	Args []string
	Env  []string
	// Log is the file that its output is appended to.
	Log string
	// Hostname is what the process takes for the machine's name, where user namespaces are allowed.
	Hostname string
	// Namespaces are the CLONE_NEW* flags to start it with.
	Namespaces uintptr
	// Input is its standard input, if it has any.
	Input *os.File
}

// Process is a child that has been started.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts a child, which the kernel kills should the lab die first.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: spec.Namespaces}
	if spec.Hostname != "" && canSetHostname() {
		cmd = withHostname(spec.Hostname, cmd.Args...)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	if spec.Input != nil {
		cmd.Stdin = spec.Input
	}

	process := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(process.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // its log says why it ended
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Path, err)
	}
	return process, nil
}

// PID is the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the child has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stop sends SIGTERM, and SIGKILL after grace. Without grace it only kills.
func (p *Process) Stop(grace time.Duration) {
	if grace > 0 {
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
	_ = p.cmd.Process.Kill()
	<-p.done
}

const restartDelay = time.Second

// Service is a child that is restarted whenever it ends, as a kubelet restarts a static pod.
type Service struct {
	// stop takes the grace period.
	stop chan time.Duration
	done chan struct{}
}

// Supervise starts a service.
func Supervise(spec Spec) (*Service, error) {
	process, err := Start(spec)
	if err != nil {
		return nil, err
	}
	service := &Service{stop: make(chan time.Duration), done: make(chan struct{})}
	go service.keepRunning(spec, process)
	return service, nil
}

func (s *Service) keepRunning(spec Spec, process *Process) {
	defer close(s.done)
	for {
		select {
		case grace := <-s.stop:
			process.Stop(grace)
			return
		case <-process.Done():
		}
		select {
		case <-s.stop:
			return
		case <-time.After(restartDelay):
		}
		// If it cannot start, the ended process stays, and brings another try.
		if next, err := Start(spec); err == nil {
			process = next
		}
	}
}

// StopAll stops services side by side, and returns when all have ended.
func StopAll(grace time.Duration, services ...*Service) {
	var wg sync.WaitGroup
	for _, service := range services {
		wg.Go(func() {
			select {
			case service.stop <- grace:
			case <-service.done:
			}
			<-service.done
		})
	}
	wg.Wait()
}
