package integration

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/integration/lab/state"
	"rotator/internal/report"
)

// refusedByPeer matches how kubectl and a kubelet word a 401 or a certificate error.
var refusedByPeer = regexp.MustCompile(`.*(Unauthorized|provide credentials|x509:).*`)

func TestGracefulRotationOnRealKubelets(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 1, Kubelets: true})
	_, oldKey := soleEncryptionKey(t, l)
	// These nodes run nothing of kube-system, so there is no image for the DaemonSet that one roll takes.
	if plan := reportOf[report.Plan](t, l, "rotate"); plan.NodeRolls != 2 || !strings.Contains(strings.Join(plan.Notes, " "), "an image that nodes can pull") {
		t.Errorf("the plan has %d rolls, with the notes %q", plan.NodeRolls, plan.Notes)
	}

	for _, phase := range []string{"stage", "promote", "reissue", "distrust", "verify"} {
		rotateWhileUsingKubelets(t, l, phase)
		kubeconfig := tempFile(t, l.MustRun("rotator", "kubeconfig"))
		l.Eventually(time.Minute, func() error { return useKubelet(t, l, kubeconfig, "after "+phase) })
	}

	expectNoRefusals(t, l, labreport.Replaced{Masters: 3, Nodes: 2})
	expectNoKubeletRefused(t, l, 3) // the first node, and its two replacements

	name, key := soleEncryptionKey(t, l)
	secrets := l.Etcd("/registry/secrets/")
	if bytes.Equal(key, oldKey) || len(secrets) < 2 {
		t.Fatalf("want a new encryption key and the samples' 2 Secrets; etcd has %d", len(secrets))
	}
	for path, stored := range secrets {
		if !isEncryptedWith(t, stored, name, key) {
			t.Errorf("%s is not under the new encryption key", path)
		}
	}
}

// expectNoKubeletRefused reads their logs, since the report counts the calls of a real kubelet's pods, but not its own.
func expectNoKubeletRefused(t *testing.T, l *labtest.Lab, kubelets int) {
	t.Helper()
	logs := must(filepath.Glob(filepath.Join(l.Dir.Instance("*"), "kubelet.log")))(t)
	if len(logs) != kubelets {
		t.Errorf("%d kubelets left a log, want %d", len(logs), kubelets)
	}
	for _, log := range logs {
		for _, line := range refusedByPeer.FindAllString(fileContent(t, log), -1) {
			// A kubelet also logs whom it refuses, and rotator tries the old certificate on purpose.
			if !strings.Contains(line, "Unable to authenticate the request") {
				t.Errorf("a kubelet was refused: %s", line)
			}
		}
	}
}

func rotateWhileUsingKubelets(t *testing.T, l *labtest.Lab, phase string) {
	t.Helper()
	var output bytes.Buffer
	rotate := l.Command("rotator", "rotate", "--yes", "--phase", phase)
	rotate.Stdout, rotate.Stderr = &output, &output
	ended := make(chan error, 1)
	go func() { ended <- rotate.Run() }()
	for {
		// The pod and the lone master come and go, so here only a refusal is a failure.
		_ = useKubelet(t, l, l.Dir.AdminKubeconfig(), "during "+phase)
		select {
		case err := <-ended:
			if err != nil {
				t.Fatalf("%s: %v\n%s", phase, err, &output)
			}
			return
		case <-time.After(2 * time.Second):
		}
	}
}

// useKubelet runs `kubectl logs` and `exec`. A refusal fails the test, and any other error is returned.
func useKubelet(t *testing.T, l *labtest.Lab, kubeconfig, when string) error {
	t.Helper()
	for want, args := range map[string][]string{
		"started":    {"logs", "stateful-0"},
		"stateful-0": {"exec", "stateful-0", "--", "hostname"},
	} {
		result := l.Run("kubectl", append([]string{"--kubeconfig", kubeconfig, "--request-timeout=10s", "-n", "samples"}, args...)...)
		if refusal := refusedByPeer.FindString(result.Stderr); refusal != "" {
			t.Errorf("%s, kubectl %s was refused: %s", when, args[0], refusal)
		}
		if result.ExitCode != 0 || !strings.Contains(result.Stdout, want) {
			return fmt.Errorf("%s, kubectl %s: %+v", when, args[0], result)
		}
	}
	return nil
}

// soleEncryptionKey returns the one key that the cluster's encryption configuration must hold.
func soleEncryptionKey(t *testing.T, l *labtest.Lab) (name string, key []byte) {
	t.Helper()
	type namedKey struct {
		Name   string
		Secret []byte
	}
	var config struct {
		Resources []struct {
			Providers []struct{ AESCBC struct{ Keys []namedKey } }
		}
	}
	data := must(l.Store.Secret(t.Context(), state.EncryptionSecret))(t)
	if err := yaml.Unmarshal(data, &config); err != nil {
		t.Fatal(err)
	}
	var keys []namedKey
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			keys = append(keys, provider.AESCBC.Keys...)
		}
	}
	if len(keys) != 1 {
		t.Fatalf("the encryption configuration has %d keys, want 1", len(keys))
	}
	return keys[0].Name, keys[0].Secret
}

// isEncryptedWith decrypts the first block of a stored value, and looks for the mark of a Kubernetes object.
func isEncryptedWith(t *testing.T, stored []byte, name string, key []byte) bool {
	t.Helper()
	block := must(aes.NewCipher(key))(t)
	sealed, labelled := bytes.CutPrefix(stored, []byte("k8s:enc:aescbc:v1:"+name+":"))
	if !labelled || len(sealed) < 2*aes.BlockSize {
		return false
	}
	iv, first := sealed[:aes.BlockSize], sealed[aes.BlockSize:2*aes.BlockSize]
	plain := make([]byte, aes.BlockSize)
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, first)
	return bytes.HasPrefix(plain, []byte("k8s\x00"))
}
