// Package lab runs a kOps-shaped cluster on one Linux machine, for rotator's tests, benchmarks and demo.
// It shares no code with rotator, so that a mistake in one is not excused by the other.
package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"rotator/integration/lab/images"
	"rotator/integration/lab/realmachine"
	"rotator/integration/lab/realnode"
)

// What every lab's cluster is called, and where its state is.
const (
	ClusterName    = "lab.k8s.local"
	StateStore     = "s3://state"
	ConfigBase     = StateStore + "/" + ClusterName
	DiscoveryStore = "s3://oidc/lab/" + ClusterName
	// APIName is the name in the API servers' certificates.
	APIName = "api.internal." + ClusterName
)

// Options shape a lab.
type Options struct {
	// Masters is 1, 2 or 3.
	Masters int
	Nodes   int
	// BootTime delays every instance but the first ones.
	BootTime time.Duration
	// Real boots every instance with kOps' own nodeup, in a sandbox. It needs root.
	Real bool
	// EtcdManager is the path of a real etcd-manager, for real masters to run instead of the stand-in.
	EtcdManager string
	// APINameLag, if set, makes the API's name lead to real masters' own addresses, and follow them that much later.
	APINameLag time.Duration
	// Kubelets gives nodes a real kubelet and containerd. It needs root.
	Kubelets bool
	// Images maps the names of further images for real kubelets to the static binary that each runs.
	Images map[string]string
	// Kops is the path of a real kops, to use instead of the stand-in.
	Kops string
	// Terraform pins groups to numbered template versions, which the stand-in `terraform apply` moves on.
	Terraform bool

	NoWorkloads, NoEncryption, NoTokenFile bool

	// Tools is the directory of etcd, Kubernetes and moto's python.
	Tools string
}

// DefaultTools is $LAB_TOOLS, or else where `make tools` puts the programs, seen from bin/.
func DefaultTools() string {
	if tools := os.Getenv("LAB_TOOLS"); tools != "" {
		return tools
	}
	self, _ := os.Executable()
	return filepath.Join(filepath.Dir(self), "..", ".tools", "lab", "bin")
}

// BuiltKops is where `make tools` puts kops, seen from the other tools. nodeup and kops-controller lie beside it.
func BuiltKops(tools string) string { return filepath.Join(tools, "..", "..", "kops-1.36.2", "kops") }

// Check finds the options that cannot work.
func (o Options) Check() error {
	switch {
	case o.Masters < 1 || o.Masters > len(zones):
		return fmt.Errorf("--masters is %d, and must be from 1 to %d", o.Masters, len(zones))
	case o.Nodes < 0 || o.BootTime < 0 || o.APINameLag < 0:
		return errors.New("--nodes, --boot-time and --api-name-lag must not be negative")
	case o.Real && (o.Terraform || o.Kubelets):
		return errors.New("--real has a real kops and real kubelets of its own: drop --terraform and --kubelets")
	case !o.Real && (o.EtcdManager != "" || o.APINameLag > 0):
		return errors.New("only real machines use --etcd-manager and --api-name-lag: add --real")
	case o.Terraform && o.Kops != "":
		return errors.New("--terraform works with the stand-in only: drop --kops")
	case len(o.Images) > 0 && !o.Kubelets && !o.Real:
		return errors.New("only real kubelets use --image: add --kubelets or --real")
	}
	programs := []string{"python", "etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}
	if o.Kubelets {
		programs = append(programs, "kubelet")
	}
	if o.Real {
		programs = append(programs, realmachine.Tools...)
	}
	for _, program := range programs {
		if _, err := os.Stat(filepath.Join(o.Tools, program)); err != nil {
			return fmt.Errorf("%s is not in %s: run `make tools`, or name its directory with --tools", program, o.Tools)
		}
	}
	if o.Kubelets {
		return realnode.Check()
	}
	if o.Real {
		return o.checkReal()
	}
	return nil
}

func (o Options) checkReal() error {
	if err := realmachine.Check(); err != nil {
		return err
	}
	for _, program := range append([]string{filepath.Base(o.Kops)}, realmachine.KopsPrograms...) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(o.Kops), program)); err != nil {
			return fmt.Errorf("%s is not in %s: run `make tools`, or give --kops a kops that has it beside it", program, filepath.Dir(o.Kops))
		}
	}
	if o.EtcdManager != "" {
		return images.CheckStatic(o.EtcdManager)
	}
	return nil
}
