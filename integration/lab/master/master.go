// Package master runs the control plane of one instance: real etcd, kube-apiserver,
// kube-controller-manager and kube-scheduler, with the credentials that the instance booted with.
package master

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/follow"
	"rotator/integration/lab/network"
	"rotator/integration/lab/proc"
	"rotator/integration/lab/state"
)

const (
	apiPort    = 26443
	healthPace = 100 * time.Millisecond
)

// How long each program has from SIGTERM to SIGKILL. By then it has stopped serving,
// and etcd has handed over its leadership: longer would only wait for idle connections.
const (
	controllerGrace = time.Second
	apiGrace        = 300 * time.Millisecond
	etcdGrace       = 600 * time.Millisecond
)

// The programs that take part in a leader election, each under a Lease of its name.
var controllers = []string{"kube-controller-manager", "kube-scheduler"}

// StaticPods are the k8s-app labels of a master's pods in kube-system.
var StaticPods = append([]string{"kube-apiserver"}, controllers...)

// Seat is a master group's place in the control plane. It passes from one instance to the next.
type Seat struct {
	Name string
	// IP is the loopback address that its programs listen on.
	IP string
	// Volume is the directory of its etcd data.
	Volume string
}

// APIAddress is where the seat's API server listens.
func (s Seat) APIAddress() string { return network.Join(s.IP, apiPort) }

// Spec is what a master boots from.
type Spec struct {
	ID, PrivateIP string
	Seat          Seat
	Seats         []Seat
	// Dir takes its credentials and logs, and Tools holds the programs.
	Dir, Tools string
	// BalancerIP goes into the API server's certificate.
	BalancerIP string
	// EgressSocket is the proxy through which the API server reaches kubelets and Services.
	EgressSocket string
	Config       state.NodeupConfig
}

// Master is the control plane of one instance.
type Master struct {
	Spec
	// Signer is the kubernetes-ca key that it booted with, and signs nodes' certificates with.
	Signer certs.Pair
	// Admin reaches its API server, whatever has happened to the keysets since it booted.
	Admin *http.Transport

	etcd, api, controllers []*proc.Service
}

// Start starts the programs in order, and returns when the API server is ready. Kill must follow, even after an error.
func (m *Master) Start(ctx context.Context, waiting func(why string)) error {
	for index, cluster := range m.Config.EtcdClusterNames {
		if err := m.run(&m.etcd, "etcd", "etcd-"+cluster, m.etcdArgs(index, cluster)); err != nil {
			return err
		}
	}
	// An API server that starts before etcd has a quorum backs off, then gives up.
	waiting("etcd has no quorum")
	for index := range m.Config.EtcdClusterNames {
		if err := awaitOK(ctx, http.DefaultTransport, m.Seat.etcdURL("http", etcdHealthPort, index)+"/health"); err != nil {
			return err
		}
	}
	if err := m.run(&m.api, "kube-apiserver", "kube-apiserver", m.apiServerArgs()); err != nil {
		return err
	}
	waiting("the API server is not ready")
	if err := awaitOK(ctx, m.Admin, m.apiURL()+"/readyz"); err != nil {
		return err
	}
	for _, program := range controllers {
		if err := m.run(&m.controllers, program, program, m.controllerArgs(program)); err != nil {
			return err
		}
	}
	return nil
}

// Stop shuts the programs down by SIGTERM, clients before their servers.
func (m *Master) Stop() {
	proc.StopAll(controllerGrace, m.controllers...)
	if len(m.controllers) > 0 {
		m.releaseLeases()
	}
	proc.StopAll(apiGrace, m.api...)
	proc.StopAll(etcdGrace, m.etcd...)
}

// Kill ends the programs as a power cut would.
func (m *Master) Kill() {
	for _, services := range [][]*proc.Service{m.controllers, m.api, m.etcd} {
		proc.StopAll(0, services...)
	}
}

// releaseLeases spares the next leaders the wait for this master's Leases to expire.
// Leases short enough to do the same would be lost whenever the machine is busy.
func (m *Master) releaseLeases() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: m.apiURL(), Transport: m.Admin})
	if err != nil {
		return
	}
	leases := client.CoordinationV1().Leases(metav1.NamespaceSystem)
	for _, name := range controllers {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err == nil && lease.Spec.HolderIdentity != nil && strings.HasPrefix(*lease.Spec.HolderIdentity, m.ID+"_") {
			// The holder's name stays, as it does on a real cluster until the next leader is elected.
			lease.Spec.LeaseDurationSeconds = new(int32(1))
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
	}
}

func (m *Master) apiURL() string { return "https://" + m.Seat.APIAddress() }

func (m *Master) path(file string) string { return filepath.Join(m.Dir, file) }

// run starts a program, and adds it to services.
func (m *Master) run(services *[]*proc.Service, program, logName string, args []string) error {
	service, err := proc.Supervise(proc.Spec{
		Path: filepath.Join(m.Tools, program),
		Args: args,
		// Collecting garbage is much of what starting costs.
		Env:      []string{"GOGC=300"},
		Log:      m.path(logName + ".log"),
		Hostname: m.ID,
	})
	if err == nil {
		*services = append(*services, service)
	}
	return err
}

func awaitOK(ctx context.Context, transport http.RoundTripper, url string) error {
	return follow.Retry(ctx, healthPace, func() error { return follow.CheckOK(ctx, transport, url) })
}
