// Package labtest gives a test a lab of its own.
package labtest

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"rotator/integration/lab"
	"rotator/integration/lab/cloud"
	"rotator/integration/lab/realmachine"
	"rotator/integration/lab/realnode"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

const (
	// KopsVariable is the environment variable that names another kops than the one that `make tools` builds.
	KopsVariable = "ROTATOR_TEST_KOPS"
	// EtcdManagerVariable is the one that names a real etcd-manager.
	EtcdManagerVariable = "ROTATOR_ETCD_MANAGER"
)

// Options shape a lab. The zero value is one master, no nodes, and the sample workloads on the master.
type Options = lab.Options

// Lab is a running lab. Its methods fail the test that started it.
type Lab struct {
	Dir lab.Dir
	// AWS holds clients for the lab's cloud, and Store is the cluster's folder in the state store.
	AWS   cloud.Clients
	Store state.Store
	// Admin and Kube reach the API whenever a master is ready, whatever has happened to the keysets.
	Admin *rest.Config
	Kube  kubernetes.Interface

	t    testing.TB
	info lab.Info
}

// RealKops returns the path for Options.Kops, and skips the test under -short.
func RealKops(t testing.TB) string {
	t.Helper()
	root := filepath.Dir(filepath.Dir(Binary(t, "lab")))
	path := cmp.Or(os.Getenv(KopsVariable), lab.BuiltKops(filepath.Join(root, ".tools", "lab", "bin")))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("no real kops: %v: run `make tools`, or set %s to the path of one", err, KopsVariable)
	}
	return path
}

// RealEtcdManager returns the path for Options.EtcdManager, or skips the test.
func RealEtcdManager(t testing.TB) string {
	t.Helper()
	path := os.Getenv(EtcdManagerVariable)
	if path == "" {
		t.Skipf("needs a real etcd-manager, which the Go module proxy does not serve: build one, and set %s to its path", EtcdManagerVariable)
	}
	return path
}

// Start returns when the cluster is ready. The lab ends with the test, even if the test's process is killed.
func Start(t testing.TB, options Options) *Lab {
	t.Helper()
	l := &Lab{t: t}
	daemon := exec.Command(Binary(t, "lab"))
	if options.Kubelets {
		if err := realnode.Check(); err != nil {
			t.Skip(err)
		}
	}
	if options.Real {
		if err := realmachine.Check(); err != nil {
			t.Skip(err)
		}
	}
	l.Dir = lab.Dir(t.TempDir())
	daemon.Args = append(daemon.Args, upArgs(l.Dir, options)...)
	// The lab ends when this closes, which the kernel sees to if the test's process is killed.
	lifeline, err := daemon.StdinPipe()
	l.must(err)
	output, err := daemon.StdoutPipe()
	l.must(err)
	daemon.Stderr = daemon.Stdout
	l.must(daemon.Start())
	t.Cleanup(func() {
		if t.Failed() {
			l.dump()
		}
		lifeline.Close()
		if err := daemon.Wait(); err != nil {
			t.Errorf("the lab ended with %v:\n%s", err, tail(l.Dir.Log(), 30))
		}
	})
	// The lab closes its output once it is ready, and writes to it only to complain.
	if complaint, _ := io.ReadAll(output); len(complaint) > 0 {
		t.Fatalf("%s", complaint)
	}
	l.connect()
	return l
}

// connect makes the clients of a lab that is ready.
func (l *Lab) connect() {
	l.t.Helper()
	var err error
	l.info, err = l.Dir.Info()
	l.must(err)
	l.AWS = cloud.NewClients(l.info.AWS)
	l.Store = state.Open(l.AWS.S3, lab.ConfigBase)
	l.Admin, err = clientcmd.BuildConfigFromFlags("", l.Dir.AdminKubeconfig())
	l.must(err)
	l.Admin.QPS = -1
	l.Kube, err = kubernetes.NewForConfig(l.Admin)
	l.must(err)
}

func upArgs(dir lab.Dir, o Options) []string {
	args := []string{
		"up", "--attached", "--dir=" + string(dir), "--kops=" + o.Kops, "--etcd-manager=" + o.EtcdManager,
		fmt.Sprint("--real=", o.Real),
		fmt.Sprint("--api-name-lag=", o.APINameLag),
		fmt.Sprint("--masters=", max(o.Masters, 1)),
		fmt.Sprint("--nodes=", o.Nodes),
		fmt.Sprint("--boot-time=", o.BootTime),
		fmt.Sprint("--kubelets=", o.Kubelets),
		fmt.Sprint("--terraform=", o.Terraform),
		fmt.Sprint("--no-workloads=", o.NoWorkloads),
		fmt.Sprint("--no-encryption=", o.NoEncryption),
		fmt.Sprint("--no-token-file=", o.NoTokenFile),
	}
	if o.Tools != "" {
		args = append(args, "--tools="+o.Tools)
	}
	for name, binary := range o.Images {
		args = append(args, "--image="+name+"="+binary)
	}
	return args
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// APIServer is the URL of the load balancer, which a real kops needs as --api-server.
func (l *Lab) APIServer() string { return l.info.API }

// Report returns the counts since the lab became ready, or since Reset.
func (l *Lab) Report() report.Report {
	l.t.Helper()
	counts, err := l.Dir.Report()
	l.must(err)
	return counts
}

// OnMachine is where the host sees a file of a real machine's.
func (l *Lab) OnMachine(id, path string) string { return realmachine.Path(l.Dir.Instance(id), path) }

// Etcd returns the values under a prefix, such as /registry/secrets/, as etcd stores them.
func (l *Lab) Etcd(prefix string) map[string][]byte {
	l.t.Helper()
	values, err := l.Dir.Etcd(prefix)
	l.must(err)
	return values
}

// Reset zeroes the report.
func (l *Lab) Reset() { l.must(l.Dir.Do(lab.Reset)) }

// CrashControlPlane kills every master's programs. The instances stay, and their replacements boot as usual.
func (l *Lab) CrashControlPlane() { l.must(l.Dir.Do(lab.CrashControlPlane)) }

// BlockInstances lets the operator reach only the load balancer.
func (l *Lab) BlockInstances() { l.must(l.Dir.Do(lab.BlockInstances)) }

// AllowInstances undoes BlockInstances.
func (l *Lab) AllowInstances() { l.must(l.Dir.Do(lab.AllowInstances)) }

// dump logs what explains most failures.
func (l *Lab) dump() {
	l.t.Logf("the lab's log ends:\n%s", tail(l.Dir.Log(), 80))
	l.t.Logf("moto's log ends:\n%s", tail(filepath.Join(filepath.Dir(l.Dir.Log()), "moto.log"), 20))
	counts, err := l.Dir.Report()
	if err != nil {
		return
	}
	for _, failure := range counts.Failures {
		l.t.Logf("%s, %d times from %s: %s: %s", failure.Kind, failure.Count, failure.When.Format("15:04:05.000"), failure.Who, failure.Why)
	}
	for _, instance := range counts.Instances {
		if instance.Ready.IsZero() && instance.Terminated.IsZero() {
			l.t.Logf("%s %s has not booted: %s", instance.Role, instance.ID, instance.Waiting)
			logs, _ := filepath.Glob(filepath.Join(l.Dir.Instance(instance.ID), "*.log"))
			for _, log := range logs {
				l.t.Logf("its %s ends:\n%s", filepath.Base(log), tail(log, 8))
			}
		}
	}
}

func tail(file string, count int) string {
	data, err := os.ReadFile(file)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
