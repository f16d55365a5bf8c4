package realmachine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"rotator/integration/lab/cloud"
	"rotator/integration/lab/network"
	"rotator/integration/lab/proc"
	"rotator/integration/lab/sandbox"
	"rotator/integration/lab/traffic"
)

// Spec is what a machine boots from.
type Spec struct {
	cloud.Instance
	UserData []byte
	// Role is the name of its IAM role.
	Role    string
	Volumes []Volume
	// Dir takes its root and its logs.
	Dir string
}

// Machine is one instance.
type Machine struct {
	Spec
	site *Site
	// config is the group's nodeupconfig.yaml at the start of the boot.
	config  []byte
	first   *proc.Process
	cgroups sandbox.Cgroups
	inside  sandbox.Network
	// orders is the other end of init.sh's standard input.
	orders *os.File
	// undo is what Stop does, last first.
	undo []func()
}

// NewMachine starts nothing yet.
func (s *Site) NewMachine(spec Spec) *Machine { return &Machine{Spec: spec, site: s} }

// Boot returns once nodeup has succeeded and the kubelet is starting. Stop must follow, even after an error.
func (m *Machine) Boot(ctx context.Context) error {
	if err := m.writeRoot(ctx); err != nil {
		return err
	}
	if err := m.confine(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { m.cgroups.Stop(m.first, 0) })()
	if err := m.await("confined"); err != nil {
		return fmt.Errorf("the sandbox could not be made; see %s: %w", m.log(), err)
	}
	if err := m.connect(ctx); err != nil {
		return err
	}
	if err := errors.Join(m.site.VPC.CheckSealed(m.first.PID(), m.path("/")), m.checkMetadata(ctx)); err != nil {
		return fmt.Errorf("nodeup was not started, because its sandbox is unsound: %w", err)
	}
	if err := errors.Join(m.proceed(), m.await("configured")); err != nil {
		return fmt.Errorf("nodeup has given up; see %s: %w", filepath.Join(m.Dir, "nodeup.log"), err)
	}
	if err := m.adaptManifests(); err != nil {
		return err
	}
	return m.proceed()
}

// Done is closed when the machine has ended.
func (m *Machine) Done() <-chan struct{} { return m.first.Done() }

// ShutDown gives the machine's programs SIGTERM, and a moment.
func (m *Machine) ShutDown() {
	if m.first != nil {
		m.cgroups.Stop(m.first, 3*time.Second)
	}
}

// Stop cuts the power, and frees what the machine had.
func (m *Machine) Stop() {
	for _, undo := range slices.Backward(m.undo) {
		undo()
	}
}

// Port is the way to one of the machine's ports, from elsewhere in the VPC.
func (m *Machine) Port(port int) network.Dialer {
	return m.site.VPC.To(network.Join(m.PrivateIP, port))
}

func (m *Machine) log() string { return filepath.Join(m.Dir, "init.log") }

// exported finds the variables that user data gives to nodeup.
var exported = regexp.MustCompile(`(?m)^export ((?:AWS_REGION|S3_\w+)=\S+)$`)

// confine starts init.sh.
func (m *Machine) confine() error {
	cgroups, err := sandbox.MakeCgroups("rotator-lab-" + m.ID)
	m.cgroups, m.undo = cgroups, append(m.undo, cgroups.Remove)
	if err != nil {
		return err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	input := os.NewFile(uintptr(ends[0]), "input")
	defer input.Close()
	m.orders = os.NewFile(uintptr(ends[1]), "orders")
	m.closeAtStop(m.orders)

	env := slices.Concat(cgroups.Env(), m.site.awsEnv(), []string{
		"PATH=" + sandbox.SystemPath, "MACHINE_DIR=" + m.Dir, "MACHINE_NAME=" + m.ID,
		"KUBELET_FLAGS=--config-dir=" + overridesDir + " --node-ip=" + m.PrivateIP,
	})
	for _, match := range exported.FindAllSubmatch(m.UserData, -1) {
		env = append(env, string(match[1]))
	}
	m.first, err = proc.Start(proc.Spec{
		Path: "/bin/sh", Args: []string{filepath.Join(m.Dir, "init.sh")}, Env: env,
		Log: m.log(), Input: input, Namespaces: sandbox.Namespaces,
	})
	if err == nil {
		m.undo = append(m.undo, func() { cgroups.Stop(m.first, 0) })
	}
	return err
}

func (m *Machine) closeAtStop(c io.Closer) { m.undo = append(m.undo, func() { c.Close() }) }

func (m *Machine) await(step string) error {
	_, err := fmt.Fscanf(m.orders, step+"\n")
	return err
}

func (m *Machine) proceed() error {
	_, err := fmt.Fprintln(m.orders)
	return err
}

// connect joins the machine to the VPC, and serves on its loopback what it needs of AWS and of the lab.
func (m *Machine) connect(ctx context.Context) (err error) {
	if m.inside, err = sandbox.NetworkOf(m.first.PID()); err != nil {
		return err
	}
	m.closeAtStop(m.inside)
	podRange, err := m.site.VPC.Attach(m.first.PID(), m.inside, m.PrivateIP)
	if err != nil {
		return err
	}
	moto, err := url.Parse(m.site.Moto)
	err = errors.Join(err,
		m.write("/etc/cni/net.d/lab.conflist", fmt.Sprintf(cniConfig, podRange)),
		m.inside.IP("address add "+network.ServiceIP+"/32 dev lo"))
	if err != nil {
		return err
	}
	for address, serve := range map[string]func(net.Listener){
		moto.Host:       m.server(front(moto)),
		metadataAddress: m.server(m.metadata()),
		assetsAddress:   m.server(http.HandlerFunc(serveAsset)),
		stsAddress:      overTLS(m.site.sts, m.server(front(moto))),
		network.Join(network.ServiceIP, traffic.ReportPort): func(l net.Listener) { m.site.Pods.TakeReports(ctx, l) },
	} {
		listener, err := m.inside.Listen(address)
		if err != nil {
			return err
		}
		m.closeAtStop(listener)
		go serve(listener)
	}
	return nil
}

func (m *Machine) server(handler http.Handler) func(net.Listener) {
	server := &http.Server{Handler: handler}
	m.closeAtStop(server)
	return func(listener net.Listener) { _ = server.Serve(listener) }
}

func overTLS(config *tls.Config, serve func(net.Listener)) func(net.Listener) {
	return func(listener net.Listener) { serve(tls.NewListener(listener, config)) }
}

// checkMetadata makes sure that the address which nodeup is given leads to this machine's own mock.
func (m *Machine) checkMetadata(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+metadataAddress+"/latest/meta-data/instance-id", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: m.inside.To(metadataAddress).DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if id, _ := io.ReadAll(response.Body); string(id) != m.ID {
		return fmt.Errorf("its metadata service is that of %q", id)
	}
	return nil
}
