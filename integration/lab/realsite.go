package lab

import (
	"context"
	"net"
	"path/filepath"
	"slices"

	"rotator/integration/lab/network"
	"rotator/integration/lab/realmachine"
	"rotator/integration/lab/sandbox"
)

// controllerName is where nodes ask for their configuration and certificates.
const controllerName = "kops-controller.internal." + ClusterName

// addons are those of kOps' that the lab has images for, and that a machine needs.
var addons = []string{
	"addons/kops-controller.addons.k8s.io/k8s-1.16.yaml",
	"addons/kubelet-api.rbac.addons.k8s.io/k8s-1.9.yaml",
}

// realSite is the VPC of real machines, with its name server and its load balancers.
type realSite struct {
	*realmachine.Site
	names network.Names
	// controllers has the masters whose kops-controller listens.
	controllers network.Balancer
}

// openRealSite makes what real machines need. It lasts until ctx ends.
func (l *lab) openRealSite(ctx context.Context) error {
	site, err := realmachine.NewSite(realmachine.Config{
		Dir: l.dir.path(workDir), Tools: l.Tools, KopsDir: filepath.Dir(l.Kops), EtcdManager: l.EtcdManager,
		KopsVersion: l.kopsVersion, KubernetesVersion: kubernetesVersion, Images: l.Images,
		Moto: l.moto.Endpoint, AWS: l.aws, Store: l.store, Pods: l.pods,
	})
	if err != nil {
		return err
	}
	l.real = &realSite{Site: site}

	socket, err := sandbox.Within(site.VPC.Network, func() (net.PacketConn, error) {
		return net.ListenPacket("udp4", network.Join(sandbox.Gateway, 53))
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	go l.real.names.Serve(socket)

	for port, dial := range map[int]network.Dialer{realmachine.APIPort: l.loadBalancer.Dial, realmachine.ControllerPort: l.real.controllers.Dial} {
		listener, err := site.VPC.Listen(network.Join(sandbox.Gateway, port))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { listener.Close() })
		go dial.Forward(listener)
	}
	if l.APINameLag == 0 {
		l.real.names.Add(APIName, sandbox.Gateway, 0)
		l.real.names.Add(controllerName, sandbox.Gateway, 0)
	}
	return nil
}

// dialByName reaches the API as a client does that has only its name.
func (s *realSite) dialByName(ctx context.Context) (net.Conn, error) {
	return s.names.Dialer(APIName, func(ip string) network.Dialer { return s.VPC.To(network.Join(ip, realmachine.APIPort)) })(ctx)
}

// installAddons does the part of kOps' channels.
func (l *lab) installAddons(ctx context.Context) error {
	if _, err := l.masters.newest(); err != nil {
		return err
	}
	var manifests []byte
	for _, addon := range addons {
		manifest, err := l.store.Read(ctx, addon)
		if err != nil {
			return err
		}
		manifests = slices.Concat(manifests, manifest, []byte("\n---\n"))
	}
	return l.kubectl(ctx, "addons.yaml", manifests, "apply", "--server-side")
}
