package lab_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/client-go/tools/clientcmd"

	"rotator/integration/lab"
	"rotator/integration/lab/certs"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

// unreachable stands for the status of a call that got no answer.
const unreachable = 0

// prober calls addresses through the operator's proxy, as an administrator signed by some authority.
// It waits for each to give the wanted status.
func prober(t *testing.T, l *labtest.Lab, bundle []byte, authority certs.Pair) func(address, tlsName string, want int) {
	config, err := clientcmd.LoadFromFile(l.Dir.Kubeconfig())
	must(t, err)
	proxy, err := url.Parse(config.Clusters[lab.ClusterName].ProxyURL)
	must(t, err)
	admin, err := authority.Issue(certs.Admin("test"))
	must(t, err)
	return func(address, tlsName string, want int) {
		t.Helper()
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: admin.ClientTLS(bundle, tlsName), DisableKeepAlives: true}}
		l.Eventually(patience, func() error {
			response, err := client.Get(address + "/healthz")
			if err != nil && want == unreachable {
				return nil
			}
			if err != nil {
				return err
			}
			response.Body.Close()
			if response.StatusCode != want {
				return fmt.Errorf("%s answered %d, want %d", address, response.StatusCode, want)
			}
			return nil
		})
	}
}

func TestTheWaysInAndTheControls(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Nodes: 1})
	keyset, err := l.Store.Keyset(t.Context(), state.KubernetesCA)
	must(t, err)
	authority, err := keyset.Pair(keyset.SigningID())
	must(t, err)
	stranger, err := certs.NewAuthority(state.KubernetesCA)
	must(t, err)
	asAdmin, asStranger := prober(t, l, keyset.Bundle(), authority), prober(t, l, keyset.Bundle(), stranger)
	master, node := newest(l, report.Master), newest(l, report.Node)
	direct, kubelet := "https://"+master.PrivateIP+":443", "https://"+node.PrivateIP+":10250"

	for address, name := range map[string]string{l.APIServer(): lab.APIName, direct: lab.APIName, kubelet: node.ID} {
		asAdmin(address, name, http.StatusOK)
		asStranger(address, name, http.StatusUnauthorized)
	}
	l.BlockInstances()
	asAdmin(direct, lab.APIName, unreachable)
	asAdmin(kubelet, node.ID, unreachable)
	asAdmin(l.APIServer(), lab.APIName, http.StatusOK)
	l.AllowInstances()

	_, err = l.AWS.ELB.DeregisterTargets(t.Context(), &elb.DeregisterTargetsInput{
		TargetGroupArn: &describeGroup(t, l, masterGroup).TargetGroupARNs[0],
		Targets:        []elbtypes.TargetDescription{{Id: &master.ID}},
	})
	must(t, err)
	asAdmin(l.APIServer(), lab.APIName, unreachable)
	asAdmin(direct, lab.APIName, http.StatusOK)

	l.CrashControlPlane()
	asAdmin(direct, lab.APIName, unreachable)
	awaitFailure(l, report.Unavailable, "pod samples/stateful-0", "the balancer has no target")
	replace(t, l, report.Master)
	asAdmin(l.APIServer(), lab.APIName, http.StatusOK)

	const key = "/registry/secrets/samples/settings"
	if stored := string(l.Etcd(key)[key]); !strings.HasPrefix(stored, "k8s:enc:aescbc:v1:key1:") {
		t.Errorf("after the crash, etcd holds %d bytes for the Secret, and not under its key", len(stored))
	}
}

// processesIn counts the processes whose command line names dir.
func processesIn(dir string) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), dir) {
			count++
		}
	}
	return count
}

func TestUpAndDown(t *testing.T) {
	binary, dir := labtest.Binary(t, "lab"), t.TempDir()
	run := func(wantSuccess bool, wantOutput string, args ...string) {
		t.Helper()
		output, err := exec.Command(binary, append(args, "--dir", dir)...).CombinedOutput()
		if (err == nil) != wantSuccess || !strings.Contains(string(output), wantOutput) {
			t.Fatalf("lab %s: %v, and want %q in:\n%s", args, err, wantOutput, output)
		}
	}
	t.Cleanup(func() { must(t, lab.Dir(dir).Down()) })

	precious := filepath.Join(dir, "work")
	must(t, os.WriteFile(precious, nil, 0o600))
	run(false, "not a lab's", "up")
	must(t, os.Remove(precious))
	run(false, "must be from 1 to 3", "up", "--masters=4")
	run(false, "make tools", "up", "--tools", t.TempDir())
	run(false, "no lab is ready", "report")

	run(true, "is ready", "up", "--masters=1", "--nodes=0", "--no-workloads", "--no-encryption", "--no-token-file")
	run(false, "already running", "up")
	run(true, `"auth_failures": 0`, "report")
	if got := processesIn(dir); got != 7 {
		t.Errorf("%d processes, want the lab, moto, two of etcd and three of Kubernetes", got)
	}
	run(true, "", "down")
	if got := processesIn(dir); got != 0 {
		t.Errorf("%d processes are left", got)
	}
	run(true, "", "down")
}
