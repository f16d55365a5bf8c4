// Package realnode runs a real kubelet and containerd in namespaces of their own.
// A node's network namespace has no link to any other: the lab opens sockets inside it instead.
package realnode

import (
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"rotator/integration/lab/network"
	"rotator/integration/lab/node"
	"rotator/integration/lab/proc"
	"rotator/integration/lab/traffic"
)

const (
	cniPlugins = "/usr/lib/cni"
	busybox    = "/bin/busybox"
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// balancerPort is where, inside a node, the kubelet finds the load balancer.
	balancerPort = 28443
	// servicePort is where pods find the API, on the Service's address.
	servicePort = 443

	namespaces = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
)

// Check says why this machine cannot run real kubelets, if it cannot.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("real kubelets need root")
	}
	for _, program := range []string{"containerd", "ctr", "runc", "ip", "unshare", cniPlugins + "/ptp", busybox} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("real kubelets need %s: install Debian's containerd, runc, containernetworking-plugins, busybox-static and iproute2", program)
		}
	}
	if err := checkStatic(busybox); err != nil {
		return err
	}
	if _, err := hierarchies(); err != nil {
		return err
	}
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	if err := probe.Run(); err != nil {
		return fmt.Errorf("real kubelets need namespaces, which this machine refuses: %w", err)
	}
	return nil
}

func checkStatic(binary string) error {
	file, err := elf.Open(binary)
	if err != nil {
		return fmt.Errorf("reading %s for an image: %w", binary, err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("an image needs a statically linked binary, and %s is not one", binary)
	}
	return nil
}

// Kubelet is one real node.
type Kubelet struct {
	node.Spec
	// Dir takes its configuration and logs, and Tools holds the kubelet.
	Dir, Tools string
	// Images is the archive that WriteImages wrote.
	Images string
}

// Run is the node's life. It calls listening with the way to the kubelet's own server.
func (k *Kubelet) Run(ctx context.Context, listening func(network.Dialer)) error {
	if err := k.writeFiles(); err != nil {
		return err
	}
	cgroups, err := makeCgroups("rotator-lab-" + k.Name)
	defer cgroups.remove()
	if err != nil {
		return err
	}
	log := filepath.Join(k.Dir, "init.log")
	first, err := proc.Start(k.firstProcess(cgroups, log))
	if err != nil {
		return err
	}
	defer first.Stop(3 * time.Second)

	inside, err := openNetns(first.PID())
	if err != nil {
		return err
	}
	defer inside.Close()
	for port, serve := range map[int]func(net.Listener){
		balancerPort:       k.API.Forward,
		servicePort:        k.Service.Forward,
		traffic.ReportPort: func(listener net.Listener) { k.takeReports(ctx, listener) },
	} {
		listener, err := within(inside, func() (net.Listener, error) { return net.Listen("tcp4", network.Join("0.0.0.0", port)) })
		if err != nil {
			return err
		}
		defer listener.Close()
		go serve(listener)
	}
	listening(func(ctx context.Context) (net.Conn, error) {
		return within(inside, func() (net.Conn, error) { return network.To(network.Join("127.0.0.1", node.KubeletPort))(ctx) })
	})

	select {
	case <-ctx.Done():
		return nil
	case <-first.Done():
		return fmt.Errorf("the node's first process ended; see %s", log)
	}
}

// firstProcess is init.sh, which takes its settings from the environment.
func (k *Kubelet) firstProcess(cgroups cgroups, log string) proc.Spec {
	return proc.Spec{
		Path: "/bin/sh", Args: []string{filepath.Join(k.Dir, "init.sh")}, Log: log, Namespaces: namespaces,
		Env: []string{
			"PATH=" + systemPath, "NODE_DIR=" + k.Dir, "NODE_NAME=" + k.Name, "NODE_IP=" + k.IP, "SERVICE_IP=" + network.ServiceIP,
			"KUBELET=" + filepath.Join(k.Tools, "kubelet"), "IMAGES=" + k.Images,
			"CGROUPS=" + strings.Join(cgroups.dirs, " "), "HIERARCHIES=" + strings.Join(cgroups.controllers, " "),
		},
	}
}

// takeReports counts the calls of the node's pods, until the node is told to shut down.
func (k *Kubelet) takeReports(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			stopWaiting := context.AfterFunc(ctx, func() { conn.Close() })
			defer stopWaiting()
			stream := json.NewDecoder(conn)
			var pod traffic.Identity
			if stream.Decode(&pod) != nil {
				return
			}
			caller := k.Pods.Start(pod)
			defer caller.End()
			var result traffic.Result
			for stream.Decode(&result) == nil {
				caller.Done(ctx, result)
			}
		}()
	}
}
