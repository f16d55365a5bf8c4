package master

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/network"
	"rotator/integration/lab/state"
)

const (
	tokenSignerFile    = "service-account.key"
	tokenVerifiersFile = "service-account.pub"
	staticTokensFile   = "known_tokens.csv"
	encryptionFile     = "encryptionconfig.yaml"
	egressFile         = "egress.yaml"
)

// Without this the API server would dial the addresses that moto made up.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

// Provision does what nodeup does: it fetches the keys that the configuration pins, and the live secrets,
// and writes the master's credentials.
func Provision(ctx context.Context, spec Spec, store state.Store) (*Master, error) {
	keys, err := pinnedKeys(ctx, store, spec.Config)
	if err != nil {
		return nil, err
	}
	m := &Master{Spec: spec, Signer: keys[state.KubernetesCA]}

	files := map[string][]byte{
		tokenSignerFile:    keys[state.ServiceAccount].KeyPEM,
		tokenVerifiersFile: []byte(spec.Config.APIServerConfig.ServiceAccountPublicKeys),
		egressFile:         fmt.Appendf(nil, egressConfig, spec.EgressSocket),
	}
	for name, bundle := range spec.Config.CAs {
		files[name+".bundle"] = []byte(bundle)
	}
	if err := m.addLeaves(keys, files); err != nil {
		return nil, err
	}
	if err := m.addSecrets(ctx, store, files); err != nil {
		return nil, err
	}
	for name, data := range files {
		if err := os.WriteFile(m.path(name), data, 0o600); err != nil {
			return nil, err
		}
	}
	return m, m.makeClients()
}

// pinnedKeys fetches the key that the configuration names in each keyset.
func pinnedKeys(ctx context.Context, store state.Store, config state.NodeupConfig) (map[string]certs.Pair, error) {
	keys := map[string]certs.Pair{}
	for name, id := range config.KeypairIDs {
		keyset, err := store.Keyset(ctx, name)
		if err != nil {
			return nil, err
		}
		if keys[name], err = keyset.Pair(id); err != nil {
			return nil, err
		}
		if strings.HasPrefix(name, "etcd-") {
			if err := keys[name].CheckRSA(); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return keys, nil
}

func (m *Master) addLeaves(keys map[string]certs.Pair, files map[string][]byte) error {
	for name, leaf := range m.leaves() {
		authority, pinned := keys[leaf.keyset]
		if !pinned {
			return fmt.Errorf("the configuration pins no key of %s", leaf.keyset)
		}
		pair, err := authority.Issue(leaf.subject)
		if err != nil {
			return err
		}
		files[name+".crt"], files[name+".key"] = pair.CertPEM, pair.KeyPEM
	}
	// Only the API server sends its signer along.
	files["server.crt"] = slices.Concat(files["server.crt"], m.Signer.CertPEM)
	return nil
}

// leaf is a certificate to issue, and the keyset that signs it.
type leaf struct {
	keyset  string
	subject certs.Subject
}

func (m *Master) leaves() map[string]leaf {
	// A connection within loopback comes from 127.0.0.1, and etcd checks that against a peer's certificate.
	local := []string{m.Seat.IP, "127.0.0.1"}
	names := append([]string{
		"api.internal." + m.Config.ClusterName, m.BalancerIP, network.ServiceIP,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}, local...)
	leaves := map[string]leaf{
		"server":      {state.KubernetesCA, certs.Subject{Name: "kubernetes-master", Hosts: names, ServerOnly: true}},
		"kubelet-api": {state.KubernetesCA, certs.Subject{Name: "kubelet-api"}},
		"aggregator":  {state.AggregatorCA, certs.Subject{Name: "aggregator"}},
		"etcd-client": {state.EtcdClientsCA, certs.Subject{Name: "kube-apiserver"}},
		"etcd-server": {state.EtcdClientsCA, certs.Subject{Name: m.Seat.Name, Hosts: local}},
	}
	for _, cluster := range m.Config.EtcdClusterNames {
		leaves["etcd-peer-"+cluster] = leaf{state.EtcdPeersCA(cluster), certs.Subject{Name: m.Seat.Name, Hosts: local}}
	}
	return leaves
}

func (m *Master) addSecrets(ctx context.Context, store state.Store, files map[string][]byte) (err error) {
	var tokens []byte
	for _, user := range state.StaticTokens {
		token, err := store.Secret(ctx, user)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		// The columns are the token, the user's name and UID, and any group.
		tokens = fmt.Appendf(tokens, "%s,%s,%s", token, user, user)
		if user == "admin" {
			tokens = append(tokens, ",system:masters"...)
		}
		tokens = append(tokens, '\n')
	}
	files[staticTokensFile] = tokens
	if m.Config.APIServerConfig.EncryptionConfigSecretHash != "" {
		files[encryptionFile], err = store.Secret(ctx, state.EncryptionSecret)
	}
	return err
}

// makeClients writes the controllers' kubeconfigs, and sets Admin.
func (m *Master) makeClients() error {
	bundle := []byte(m.Config.CAs[state.KubernetesCA])
	for _, program := range controllers {
		user, err := m.Signer.Issue(certs.Subject{Name: "system:" + program})
		if err != nil {
			return err
		}
		cluster := api.Cluster{Server: m.apiURL(), CertificateAuthorityData: m.Signer.CertPEM}
		if err := user.WriteKubeconfig(m.path(program+".kubeconfig"), "local", cluster); err != nil {
			return err
		}
	}
	admin, err := m.Signer.Issue(certs.Admin("lab"))
	m.Admin = &http.Transport{TLSClientConfig: admin.ClientTLS(bundle, ""), MaxIdleConnsPerHost: 64}
	return err
}
