// Package lab runs a kOps-shaped cluster on one Linux machine, for rotator's tests, benchmarks and demo.
// It shares no code with rotator, so that a mistake in one is not excused by the other.
package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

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

// Check finds the options that cannot work.
func (o Options) Check() error {
	switch {
	case o.Masters < 1 || o.Masters > len(zones):
		return fmt.Errorf("--masters is %d, and must be from 1 to %d", o.Masters, len(zones))
	case o.Nodes < 0 || o.BootTime < 0:
		return errors.New("--nodes and --boot-time must not be negative")
	case o.Terraform && o.Kops != "":
		return errors.New("--terraform works with the stand-in only: drop --kops")
	case len(o.Images) > 0 && !o.Kubelets:
		return errors.New("only real kubelets use --image: add --kubelets")
	}
	programs := []string{"python", "etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}
	if o.Kubelets {
		programs = append(programs, "kubelet")
	}
	for _, program := range programs {
		if _, err := os.Stat(filepath.Join(o.Tools, program)); err != nil {
			return fmt.Errorf("%s is not in %s: run `make tools`, or name its directory with --tools", program, o.Tools)
		}
	}
	if o.Kubelets {
		return realnode.Check()
	}
	return nil
}
