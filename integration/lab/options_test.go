package lab_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rotator/integration/lab"
)

func TestEachMissingProgramIsNamedBeforeAnythingStarts(t *testing.T) {
	programs := []string{"python", "etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"}
	for _, missing := range programs {
		tools := t.TempDir()
		for _, program := range programs {
			if program != missing {
				must(t, os.WriteFile(filepath.Join(tools, program), nil, 0o700))
			}
		}
		err := lab.Options{Masters: 1, Kubelets: true, Tools: tools}.Check()
		if err == nil || !strings.HasPrefix(err.Error(), missing+" is not in") {
			t.Errorf("without %s: %v", missing, err)
		}
	}
}

func TestOptionsOfRealMachinesNeedReal(t *testing.T) {
	for want, options := range map[string]lab.Options{
		"add --real":           {Masters: 1, EtcdManager: "etcd-manager"},
		"--api-name-lag: add":  {Masters: 1, APINameLag: 1},
		"drop --terraform and": {Masters: 1, Real: true, Kubelets: true},
	} {
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
