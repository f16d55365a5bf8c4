// Package realnode runs a real kubelet and containerd in namespaces of their own.
// A node's network namespace has no link to any other: the lab opens sockets inside it instead.
package realnode

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"rotator/integration/lab/network"
	"rotator/integration/lab/node"
	"rotator/integration/lab/proc"
	"rotator/integration/lab/sandbox"
	"rotator/integration/lab/traffic"
)

const (
	// balancerPort is where, inside a node, the kubelet finds the load balancer.
	balancerPort = 28443
	// servicePort is where pods find the API, on the Service's address.
	servicePort = 443
)

// Check says why this machine cannot run real kubelets, if it cannot.
func Check() error { return sandbox.Check("real kubelets") }

// Kubelet is one real node.
type Kubelet struct {
	node.Spec
	// Dir takes its configuration and logs, and Tools holds the kubelet.
	Dir, Tools string
	// Images is the archive that images.Write wrote.
	Images string
}

// Run is the node's life. It calls listening with the way to the kubelet's own server.
func (k *Kubelet) Run(ctx context.Context, listening func(network.Dialer)) error {
	if err := k.writeFiles(); err != nil {
		return err
	}
	cgroups, err := sandbox.MakeCgroups("rotator-lab-" + k.Name)
	defer cgroups.Remove()
	if err != nil {
		return err
	}
	log := filepath.Join(k.Dir, "init.log")
	first, err := proc.Start(k.firstProcess(cgroups, log))
	if err != nil {
		return err
	}
	defer cgroups.Stop(first, 3*time.Second)

	inside, err := sandbox.NetworkOf(first.PID())
	if err != nil {
		return err
	}
	defer inside.Close()
	for port, serve := range map[int]func(net.Listener){
		balancerPort:       k.API.Forward,
		servicePort:        k.Service.Forward,
		traffic.ReportPort: func(listener net.Listener) { k.Pods.TakeReports(ctx, listener) },
	} {
		listener, err := inside.Listen(network.Join("0.0.0.0", port))
		if err != nil {
			return err
		}
		defer listener.Close()
		go serve(listener)
	}
	listening(inside.To(network.Join("127.0.0.1", node.KubeletPort)))

	select {
	case <-ctx.Done():
		return nil
	case <-first.Done():
		return fmt.Errorf("the node's first process ended; see %s", log)
	}
}

// firstProcess is init.sh, which takes its settings from the environment.
func (k *Kubelet) firstProcess(cgroups sandbox.Cgroups, log string) proc.Spec {
	return proc.Spec{
		Path: "/bin/sh", Args: []string{filepath.Join(k.Dir, "init.sh")}, Log: log, Namespaces: sandbox.Namespaces,
		Env: append(cgroups.Env(),
			"PATH="+sandbox.SystemPath, "NODE_DIR="+k.Dir, "NODE_NAME="+k.Name, "NODE_IP="+k.IP, "SERVICE_IP="+network.ServiceIP,
			"KUBELET="+filepath.Join(k.Tools, "kubelet"), "IMAGES="+k.Images,
		),
	}
}
