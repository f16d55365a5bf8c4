// Package sandbox makes the namespaces, cgroups and networks that real kubelets and real machines are confined to.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"rotator/integration/lab/images"
)

const (
	// Namespaces are those that a machine's first process starts in.
	Namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	// SystemPath is a machine's PATH.
	SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// CNIPlugins is where Debian puts them.
	CNIPlugins = "/usr/lib/cni"
)

// Program is one that the host must have, and the Debian package that brings it.
type Program struct{ Name, Package string }

var containerPrograms = []Program{
	{"containerd", "containerd"}, {"ctr", "containerd"}, {"runc", "runc"}, {"ip", "iproute2"}, {"unshare", "util-linux"},
	{CNIPlugins + "/ptp", "containernetworking-plugins"}, {images.Busybox, "busybox-static"},
}

// Check says what this host lacks for running containers in a sandbox. The message begins with who needs it.
func Check(who string, further ...Program) error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%s need root, for their namespaces and cgroups: run this as root, or use the simulated lab", who)
	}
	for _, program := range append(further, containerPrograms...) {
		if _, err := exec.LookPath(program.Name); err != nil {
			return fmt.Errorf("%s need %s: install Debian's %s", who, program.Name, program.Package)
		}
	}
	if err := images.CheckStatic(images.Busybox); err != nil {
		return err
	}
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: Namespaces}
	if err := probe.Run(); err != nil {
		return fmt.Errorf("%s need network, mount, PID, UTS and IPC namespaces, which this host refuses (%w): use a virtual machine or a privileged container", who, err)
	}
	if _, err := hierarchies(); err != nil {
		return fmt.Errorf("%s need %w", who, err)
	}
	return nil
}
