package realnode

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/integration/lab/images"
	"rotator/integration/lab/network"
	"rotator/integration/lab/sandbox"
)

//go:embed init.sh
var initScript []byte

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + images.Pause + `"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + sandbox.CNIPlugins + `"
conf_dir = "/run/cni"
`

// Nodes are not joined to each other, so each can use the same range for its pods.
const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "100.96.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
providerID: %q
registerWithTaints: %s
authentication:
  x509: {clientCAFile: ca.bundle}
tlsCertFile: server.crt
tlsPrivateKeyFile: server.key
syncFrequency: 5s
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
protectKernelDefaults: true
volumePluginDir: /var/lib/volume-plugins
# The disks and memory that it sees are the whole machine's, and an image cannot be pulled again.
evictionHard: {memory.available: "0%%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
`

func (k *Kubelet) writeFiles() error {
	taints, err := json.Marshal(k.Taints)
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"init.sh":         initScript,
		"containerd.toml": []byte(containerdConfig),
		"cni.conflist":    []byte(cniConfig),
		"kubelet.yaml":    fmt.Appendf(nil, kubeletConfig, k.ProviderID(), taints),
		"ca.bundle":       k.Bundle,
		"server.crt":      k.Server.CertPEM,
		"server.key":      k.Server.KeyPEM,
	} {
		if err := os.WriteFile(filepath.Join(k.Dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return k.Client.WriteKubeconfig(filepath.Join(k.Dir, "kubeconfig"), "node", api.Cluster{
		Server:                   "https://" + network.Join("127.0.0.1", balancerPort),
		TLSServerName:            k.APIName,
		CertificateAuthorityData: k.Bundle,
	})
}
