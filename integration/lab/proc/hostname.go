package proc

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// HostnameHelper is the name under which the lab's own binary must call ExecWithHostname.
const HostnameHelper = "lab-with-hostname"

// canSetHostname reports whether this machine lets a child have a host name of its own.
var canSetHostname = sync.OnceValue(func() bool { return withHostname("probe").Run() == nil })

// withHostname goes through the lab's own binary, since Go cannot set a host name between fork and exec.
func withHostname(hostname string, command ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe",
		Args: append([]string{HostnameHelper, hostname}, command...),
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWUTS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		},
	}
}

// ExecWithHostname names the UTS namespace that this process was started in, then becomes the command, if any.
func ExecWithHostname(hostname string, command []string) error {
	if err := syscall.Sethostname([]byte(hostname)); err != nil || len(command) == 0 {
		return err
	}
	// Only the thread that calls exec survives it, and each thread has its own death signal.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	return syscall.Exec(command[0], command, os.Environ())
}
