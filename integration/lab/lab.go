package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/images"
	"rotator/integration/lab/network"
	"rotator/integration/lab/node"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

// The ports of the lab's own address. They lie below those that the kernel hands out.
const (
	controlPort  = 28000
	motoPort     = 28001
	balancerPort = 28443
	proxyPort    = 28003
	adminPort    = 28004
)

const startTimeout = 10 * time.Minute

// lab is a running lab.
type lab struct {
	Options
	dir   Dir
	info  Info
	block network.Block
	tasks sync.WaitGroup

	// kopsVersion is that of a real kops.
	kopsVersion string

	moto  *cloud.Moto
	aws   cloud.Clients
	store state.Store

	// loadBalancer has the ready masters that are registered with it. service, for pods, has all the ready ones.
	loadBalancer, service network.Balancer
	// routes lead to instances' own ports, which the operator cannot reach while instancesBlocked is set.
	routes           network.Routes
	instancesBlocked atomic.Bool

	// real is nil unless the machines are.
	real *realSite

	masters masters
	fleet   fleet
	// admin works whenever a master is ready, whatever has happened to the keysets.
	admin kubernetes.Interface
	meter *report.Meter
	pods  *node.Pods
}

// Run runs a lab until ctx ends, and leaves no process behind. It calls ready once the cluster is.
func Run(ctx context.Context, dir Dir, options Options, ready func()) error {
	if err := options.Check(); err != nil {
		return err
	}
	lock, err := dir.claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	logFile, err := os.OpenFile(dir.Log(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	log.SetOutput(logFile)
	klog.LogToStderr(false)
	klog.SetOutput(logFile)

	ctx, cancel := context.WithCancel(ctx)
	l := &lab{Options: options, dir: dir, meter: report.NewMeter()}
	defer func() {
		cancel()
		l.tasks.Wait()
	}()
	if err := l.start(ctx); err != nil {
		return err
	}
	l.meter.Reset()
	if err := dir.publish(l.info); err != nil {
		return err
	}
	log.Print("the lab is ready")
	ready()
	select {
	case <-ctx.Done():
		return nil
	case <-l.moto.Done():
		return errors.New("moto has ended")
	}
}

// start brings the cluster up. What it starts lasts until ctx ends.
func (l *lab) start(ctx context.Context) error {
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	block, control, err := network.Claim(controlPort)
	if err != nil {
		return err
	}
	l.block = block
	l.info = Info{Version: infoVersion, Control: "http://" + control.Addr().String(), API: "https://" + l.address(balancerPort)}
	l.serve(ctx, control, l.controlHandler())

	if l.moto, err = cloud.Start(starting, filepath.Join(l.Tools, "python"), l.dir.path(workDir), l.ip(), motoPort); err != nil {
		return err
	}
	l.tasks.Go(func() {
		<-ctx.Done()
		l.moto.Stop(0)
	})
	l.info.AWS = l.moto.Endpoint
	l.aws = cloud.NewClients(l.moto.Endpoint)
	l.store = state.Open(l.aws.S3, ConfigBase)
	log.Print("moto answers")

	if err := l.prepareOperator(); err != nil {
		return err
	}
	if l.Kubelets {
		if err := images.Write(l.imageArchive(), l.Images); err != nil {
			return err
		}
	}
	if err := l.createCluster(starting); err != nil {
		return err
	}
	if err := l.openNetwork(ctx); err != nil {
		return err
	}
	l.pods = node.NewPods(l.meter, l.admin)
	if l.Real {
		if err := l.openRealSite(ctx); err != nil {
			return err
		}
	}
	l.tasks.Go(func() { l.watchCloud(ctx) })
	l.tasks.Go(func() { l.watchPods(ctx) })
	l.tasks.Go(func() { l.watchTokenSecrets(ctx) })
	if err := l.populate(starting); err != nil {
		return fmt.Errorf("the cluster did not become ready: %w; see %s", err, l.dir.Log())
	}
	if l.Real && !l.NoWorkloads && l.Nodes > 0 {
		return l.askIngress(ctx, starting)
	}
	return nil
}

// ip is the lab's own address.
func (l *lab) ip() string { return l.block.IP(network.FirstHost) }

func (l *lab) address(port int) string { return network.Join(l.ip(), port) }

// serve answers in the background until ctx ends.
func (l *lab) serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }()
}

// prepareOperator makes the operator's environment and the programs on its PATH.
func (l *lab) prepareOperator() error {
	l.info.Env = append(cloud.Env(l.moto.Endpoint),
		"KOPS_CLUSTER_NAME="+ClusterName, "KOPS_STATE_STORE="+StateStore, "KUBECONFIG="+l.dir.Kubeconfig(), "LAB_API_SERVER="+l.info.API)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	programs := map[string]string{"kubectl": filepath.Join(l.Tools, "kubectl")}
	if l.Terraform {
		programs["terraform"] = self
	}
	if l.Kops == "" {
		programs["kops"] = self
	} else if err := l.wrapKops(); err != nil {
		return err
	}
	for name, target := range programs {
		if err := os.Symlink(target, l.dir.path(binDir, name)); err != nil {
			return err
		}
	}
	return nil
}
