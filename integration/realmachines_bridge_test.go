package integration

import (
	"bufio"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/integration/lab/state"
	"rotator/internal/chain"
	"rotator/internal/kube"
)

// oldClient knows only the CA from before the rotation.
type oldClient struct {
	t              *testing.T
	l              *labtest.Lab
	kubeconfig, ca string
}

func clientFromBefore(t *testing.T, l *labtest.Lab) oldClient {
	ca := must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t).Bundle()
	return oldClient{t, l, tempFile(t, l.MustRun("rotator", "kubeconfig")), tempFile(t, string(ca))}
}

// expectServed reaches the API with OpenSSL, and with Go has it dial each node's kubelet in every way.
func (c oldClient) expectServed(when string) {
	c.t.Helper()
	if result := c.curl(); result.ExitCode != 0 {
		c.t.Errorf("%s, OpenSSL with the old CA alone says: %s", when, result.Stderr)
	}
	nodes := runningNodes(c.l)
	for _, pod := range must(c.l.Kube.CoreV1().Pods("samples").List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=agent"}))(c.t).Items {
		if node := pod.Spec.NodeName; nodes[node] {
			delete(nodes, node)
			c.l.MustRun("kubectl", "--kubeconfig", c.kubeconfig, "-n", pod.Namespace, "logs", "--tail=1", pod.Name)
			c.l.MustRun("kubectl", "--kubeconfig", c.kubeconfig, "-n", pod.Namespace, "exec", pod.Name, "--", "/bin/true")
			if err := c.askKubeProxy(node); err != nil {
				c.t.Errorf("%s, a port-forward to %s: %v", when, node, err)
			}
		}
	}
	if len(nodes) > 0 {
		c.t.Errorf("%s, these nodes had no pod to ask: %v", when, nodes)
	}
}

func (c oldClient) askKubeProxy(node string) error {
	const healthPort = ":10256"
	forward := c.l.Command("kubectl", "--kubeconfig", c.kubeconfig, "-n", "kube-system", "port-forward", "--address", "127.0.0.1", "kube-proxy-"+node, healthPort)
	var complaint strings.Builder
	forward.Stderr = &complaint
	output := bufio.NewScanner(must(forward.StdoutPipe())(c.t))
	if err := forward.Start(); err != nil {
		return err
	}
	if !output.Scan() {
		return fmt.Errorf("%w: %s", forward.Wait(), &complaint)
	}
	defer func() { _, _ = forward.Process.Kill(), forward.Wait() }()
	var address string
	if _, err := fmt.Sscanf(output.Text(), "Forwarding from %s", &address); err != nil {
		return err
	}
	if result := c.l.Run("curl", "--silent", "--show-error", "--noproxy", "*", "http://"+address+"/livez"); !strings.Contains(result.Stdout, "lastUpdated") {
		return fmt.Errorf("kube-proxy's answer is %+v", result)
	}
	return nil
}

func (c oldClient) expectToRefuse() {
	c.t.Helper()
	const unknownCA = 60 // curl's exit code
	if result := c.curl(); result.ExitCode != unknownCA {
		c.t.Errorf("OpenSSL with the old CA alone ends with %d: %s", result.ExitCode, result.Stderr)
	}
	if got := c.l.Run("kubectl", "--kubeconfig", c.kubeconfig, "get", "--raw", "/livez"); !strings.Contains(got.Stderr, "unknown authority") {
		c.t.Errorf("Go with the old CA alone gets %+v", got)
	}
}

func (c oldClient) curl() labtest.Result {
	cluster := operatorsCluster(c.t, c.l)
	server := must(url.Parse(cluster.Server))(c.t)
	return c.l.Run("curl", "--silent", "--show-error", "--cacert", c.ca, "--proxy", cluster.ProxyURL, "--noproxy", "",
		"--connect-to", "::"+server.Hostname()+":"+server.Port(), "https://"+lab.APIName+"/livez")
}

func runningNodes(l *labtest.Lab) map[string]bool {
	nodes := map[string]bool{}
	for _, instance := range l.Report().Instances {
		if instance.Role == labreport.Node && instance.Terminated.IsZero() {
			nodes[instance.ID] = true
		}
	}
	return nodes
}

// loseThePatch does to each node's CA file what nodeup does at a reboot, and waits until that is noticed.
func loseThePatch(t *testing.T, l *labtest.Lab) {
	t.Helper()
	for id := range runningNodes(l) {
		file := l.OnMachine(id, kube.KubeletCAFile)
		if err := os.Rename(file+".before-rotator", file); err != nil {
			t.Fatal(err)
		}
	}
	l.Eventually(time.Minute, func() error {
		for id := range runningNodes(l) {
			mended := len(chain.Parse([]byte(fileContent(t, l.OnMachine(id, kube.KubeletCAFile))))) == 2
			if answer := l.Run("kubectl", "--kubeconfig", l.Dir.AdminKubeconfig(), "get", "--raw", "/api/v1/nodes/"+id+"/proxy/healthz"); !mended || answer.ExitCode != 0 {
				return fmt.Errorf("%s does not accept the new CA again: %s", id, answer.Stderr)
			}
		}
		return nil
	})
}

func expectNothingLeftOfTheBridge(t *testing.T, l *labtest.Lab) {
	t.Helper()
	for _, set := range must(l.Kube.AppsV1().DaemonSets(kube.KubeletPatchSet.Namespace).List(t.Context(), metav1.ListOptions{}))(t).Items {
		if set.Name == kube.KubeletPatchSet.Name {
			t.Error("the DaemonSet was left")
		}
	}
	for _, node := range must(l.Kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: kube.PatchedNodeLabel}))(t).Items {
		t.Errorf("%s keeps the DaemonSet's label", node.Name)
	}
	for id, item := range keysetsByKops(t, l)[state.KubernetesCA].Items {
		if certificate := item.Certificate.Certificate; item.PrivateKey == nil || certificate.CheckSignatureFrom(certificate) != nil {
			t.Errorf("the store's item %s is a bridge or its companion", id)
		}
	}
	accepted := must(l.Kube.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{}))(t)
	published := must(l.Kube.CoreV1().ConfigMaps("default").Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{}))(t)
	for _, bundle := range []string{accepted.Data["client-ca-file"], published.Data["ca.crt"]} {
		if count := len(chain.Parse([]byte(bundle))); count != 1 {
			t.Errorf("a bundle has %d certificates", count)
		}
	}
}
