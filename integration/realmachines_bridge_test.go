package integration

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"rotator/internal/chain"
	"rotator/internal/kube"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab"
	"rotator/integration/lab/labtest"

	labreport "rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

// A lone master is the harder case: no other hides one that an old client refuses.
func startForOneRoll(t *testing.T) (l *labtest.Lab, oldKubeconfig, oldCA string) {
	t.Helper()
	onlyInTestReal(t)
	l = labtest.Start(t, labtest.Options{Real: true, Masters: 1, Nodes: 2})
	return l, tempFile(t, l.MustRun("rotator", "kubeconfig")), tempFile(t, string(must(l.Store.Keyset(t.Context(), state.KubernetesCA))(t).Bundle()))
}

func TestRealMachinesReplaceEachNodeOnce(t *testing.T) {
	l, oldKubeconfig, oldCA := startForOneRoll(t)
	for _, phase := range []string{"promote", "reissue"} {
		expectExit(t, l, exitDone, rotateRealMachines+" --node-rolls 1 --until "+phase)
		expectKubeletsAnswer(t, l, oldKubeconfig)
		if result := curlAPI(t, l, oldCA); result.ExitCode != 0 {
			t.Errorf("after %s, OpenSSL with the old CA alone says: %s", phase, result.Stderr)
		}
	}
	expectExit(t, l, exitDone, rotateRealMachines)

	expectNoRefusals(t, l, labreport.Replaced{Masters: 3, Nodes: 2})
	expectNothingLeftOfTheBridge(t, l)
	const unknownCA = 60 // curl's exit code
	if result := curlAPI(t, l, oldCA); result.ExitCode != unknownCA {
		t.Errorf("OpenSSL with the old CA alone ends with %d: %s", result.ExitCode, result.Stderr)
	}
	if got := l.MustRun("rotator", "verify"); !strings.Contains(got, "a client of API server") {
		t.Errorf("the proof lacks the old client:\n%s", got)
	}
	if got := l.MustRun("kops", "rolling-update", "cluster", "--api-server", l.APIServer()); !strings.Contains(got, "No rolling-update required") {
		t.Errorf("kOps would still replace machines:\n%s", got)
	}
}

func TestRealMachinesRollABridgeBackAndKeepTheirNodes(t *testing.T) {
	l, oldKubeconfig, _ := startForOneRoll(t)
	expectExit(t, l, exitDone, rotateRealMachines+" --node-rolls 1 --only kubernetes-ca --until promote")
	withdrawn := takeCredentials(t, l)
	expectExit(t, l, exitDone, "rollback --yes --balancer-delay 8s")

	expectNoRefusals(t, l, labreport.Replaced{Masters: 4})
	expectNothingLeftOfTheBridge(t, l)
	expectKubeletsAnswer(t, l, oldKubeconfig)
	withdrawn.expect(t, l, http.StatusUnauthorized, adminCertificate)
}

// expectKubeletsAnswer has the API server dial every kubelet.
func expectKubeletsAnswer(t *testing.T, l *labtest.Lab, kubeconfig string) {
	t.Helper()
	asked := map[string]bool{}
	for _, pod := range must(l.Kube.CoreV1().Pods("samples").List(t.Context(), metav1.ListOptions{}))(t).Items {
		if trimmed := kube.TrimPod(&pod); trimmed.Serving() && !asked[trimmed.Node] {
			asked[trimmed.Node] = true
			l.MustRun("kubectl", "--kubeconfig", kubeconfig, "-n", pod.Namespace, "logs", "--tail=1", pod.Name)
			l.MustRun("kubectl", "--kubeconfig", kubeconfig, "-n", pod.Namespace, "exec", pod.Name, "--", "/bin/true")
		}
	}
	if len(asked) < 2 {
		t.Errorf("only %v were asked", asked)
	}
}

func curlAPI(t *testing.T, l *labtest.Lab, caFile string) labtest.Result {
	t.Helper()
	cluster := operatorsCluster(t, l)
	server := must(url.Parse(cluster.Server))(t)
	return l.Run("curl", "--silent", "--show-error", "--cacert", caFile, "--proxy", cluster.ProxyURL, "--noproxy", "",
		"--connect-to", "::"+server.Hostname()+":"+server.Port(), "https://"+lab.APIName+"/livez")
}

func expectNothingLeftOfTheBridge(t *testing.T, l *labtest.Lab) {
	t.Helper()
	for _, set := range must(l.Kube.AppsV1().DaemonSets(kube.KubeletPatchSet.Namespace).List(t.Context(), metav1.ListOptions{}))(t).Items {
		if set.Name == kube.KubeletPatchSet.Name {
			t.Error("the DaemonSet was left")
		}
	}
	for id, item := range keysetsByKops(t, l)[state.KubernetesCA].Items {
		if certificate := item.Certificate.Certificate; item.PrivateKey == nil || certificate.CheckSignatureFrom(certificate) != nil {
			t.Errorf("the store's item %s is a bridge or its companion", id)
		}
	}
	accepted := must(l.Kube.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{}))(t)
	published := must(l.Kube.CoreV1().ConfigMaps("samples").Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{}))(t)
	for _, bundle := range []string{accepted.Data["client-ca-file"], published.Data["ca.crt"]} {
		if count := len(chain.Parse([]byte(bundle))); count != 1 {
			t.Errorf("a bundle has %d certificates", count)
		}
	}
}
