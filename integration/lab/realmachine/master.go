package realmachine

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/node"
	"rotator/integration/lab/sandbox"
	"rotator/integration/lab/state"
)

// The ports that kOps gives a master's servers.
const (
	APIPort        = 443
	ControllerPort = 3988
)

// Ports are those of a machine's servers that use TLS: the two above, the kubelet's,
// and those of etcd's clients, its peers and its managers, for main and for events.
var Ports = []int{APIPort, ControllerPort, node.KubeletPort, 4001, 4002, 2380, 2381, 3996, 3997}

// NodeLabels are those that a master's configuration gives it, and that a kubelet may not give itself.
func (m *Machine) NodeLabels() (map[string]string, error) {
	var config state.NodeupConfig
	err := yaml.Unmarshal(m.config, &config)
	return config.KubeletConfig.NodeLabels, err
}

// Admin reaches a master's API server, with a certificate from the key that nodeup gave to its kops-controller.
func (m *Machine) Admin(serverName string) (*http.Transport, error) {
	certificate, certificateErr := os.ReadFile(m.path("/etc/kubernetes/kops-controller/kubernetes-ca.crt"))
	key, keyErr := os.ReadFile(m.path("/etc/kubernetes/kops-controller/kubernetes-ca.key"))
	bundle, bundleErr := os.ReadFile(m.path("/srv/kubernetes/ca.crt"))
	if err := errors.Join(certificateErr, keyErr, bundleErr); err != nil {
		return nil, err
	}
	signer, err := certs.FromBundle(certificate, key)
	if err != nil {
		return nil, err
	}
	admin, err := signer.Issue(certs.Admin("lab"))
	return &http.Transport{
		DialContext:         m.Port(APIPort).DialContext,
		TLSClientConfig:     admin.ClientTLS(slices.Concat(bundle, certificate), serverName),
		MaxIdleConnsPerHost: 64,
	}, err
}

// Etcdctl asks a master's member of the main cluster, with its API server's certificate.
func (m *Machine) Etcdctl(ctx context.Context, args ...string) ([]byte, error) {
	dir := m.path("/srv/kubernetes/kube-apiserver")
	cmd := exec.CommandContext(ctx, m.site.programs["etcdctl"], append([]string{
		"--endpoints=https://127.0.0.1:4001", "--cacert=" + filepath.Join(dir, "etcd-ca.crt"),
		"--cert=" + filepath.Join(dir, "etcd-client.crt"), "--key=" + filepath.Join(dir, "etcd-client.key"),
	}, args...)...)
	return sandbox.Within(m.inside, cmd.Output)
}
