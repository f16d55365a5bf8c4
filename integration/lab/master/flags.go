package master

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"rotator/integration/lab/network"
	"rotator/integration/lab/state"
)

// Each etcd cluster adds its index to these.
const (
	etcdClientPort = 24001
	etcdPeerPort   = 22380
	etcdHealthPort = 28081
)

// The indexes of the etcd clusters, in the order of the cluster's spec.
const (
	mainEtcd = iota
	eventsEtcd
)

func (s Seat) etcdURL(scheme string, port, index int) string {
	return scheme + "://" + network.Join(s.IP, port+index)
}

// Ports maps those that kOps gives a master's API server and etcd to where the seat's listen.
func (s Seat) Ports() map[int]string {
	ports := map[int]string{443: s.APIAddress()}
	for _, index := range []int{mainEtcd, eventsEtcd} {
		ports[4001+index] = network.Join(s.IP, etcdClientPort+index)
		ports[2380+index] = network.Join(s.IP, etcdPeerPort+index)
	}
	return ports
}

// Etcdctl asks this master's member of the main cluster.
func (m *Master) Etcdctl(ctx context.Context, args ...string) ([]byte, error) {
	return exec.CommandContext(ctx, filepath.Join(m.Tools, "etcdctl"), append([]string{
		"--endpoints=" + m.Seat.etcdURL("https", etcdClientPort, mainEtcd),
		"--cacert=" + m.bundle(state.EtcdClientsCA),
		"--cert=" + m.path("etcd-client.crt"),
		"--key=" + m.path("etcd-client.key"),
	}, args...)...).Output()
}

func (m *Master) bundle(keyset string) string { return m.path(keyset + ".bundle") }

func (m *Master) etcdArgs(index int, cluster string) []string {
	var members []string
	for _, seat := range m.Seats {
		members = append(members, seat.Name+"="+seat.etcdURL("https", etcdPeerPort, index))
	}
	// A lone member has nobody to lose an election to. Several must not lose one to a busy machine.
	heartbeat, election := "200", "2000"
	if len(m.Seats) == 1 {
		heartbeat, election = "50", "250"
	}
	clientURL, peerURL := m.Seat.etcdURL("https", etcdClientPort, index), m.Seat.etcdURL("https", etcdPeerPort, index)
	return []string{
		"--name=" + m.Seat.Name,
		"--data-dir=" + filepath.Join(m.Seat.Volume, cluster),
		"--initial-cluster=" + strings.Join(members, ","),
		"--initial-cluster-token=" + cluster,
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--listen-metrics-urls=" + m.Seat.etcdURL("http", etcdHealthPort, index),
		"--client-cert-auth",
		"--trusted-ca-file=" + m.bundle(state.EtcdClientsCA),
		"--cert-file=" + m.path("etcd-server.crt"),
		"--key-file=" + m.path("etcd-server.key"),
		"--peer-client-cert-auth",
		"--peer-trusted-ca-file=" + m.bundle(state.EtcdPeersCA(cluster)),
		"--peer-cert-file=" + m.path("etcd-peer-"+cluster+".crt"),
		"--peer-key-file=" + m.path("etcd-peer-"+cluster+".key"),
		"--heartbeat-interval=" + heartbeat,
		"--election-timeout=" + election,
		"--pre-vote",
		"--unsafe-no-fsync",
		"--logger=zap",
		"--log-level=warn",
	}
}

func (m *Master) apiServerArgs() []string {
	config := m.Config.APIServerConfig
	args := []string{
		"--bind-address=" + m.Seat.IP,
		"--secure-port=" + strconv.Itoa(apiPort),
		"--advertise-address=" + m.PrivateIP,
		"--endpoint-reconciler-type=none",
		"--egress-selector-config-file=" + m.path(egressFile),
		"--service-cluster-ip-range=" + config.KubeAPIServer.ServiceClusterIPRange,
		"--allow-privileged",
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",

		"--client-ca-file=" + m.bundle(state.KubernetesCA),
		"--tls-cert-file=" + m.path("server.crt"),
		"--tls-private-key-file=" + m.path("server.key"),
		"--kubelet-client-certificate=" + m.path("kubelet-api.crt"),
		"--kubelet-client-key=" + m.path("kubelet-api.key"),
		"--kubelet-preferred-address-types=InternalIP",

		"--etcd-servers=" + m.Seat.etcdURL("https", etcdClientPort, mainEtcd),
		"--etcd-servers-overrides=/events#" + m.Seat.etcdURL("https", etcdClientPort, eventsEtcd),
		"--etcd-cafile=" + m.bundle(state.EtcdClientsCA),
		"--etcd-certfile=" + m.path("etcd-client.crt"),
		"--etcd-keyfile=" + m.path("etcd-client.key"),

		"--requestheader-client-ca-file=" + m.bundle(state.AggregatorCA),
		"--requestheader-allowed-names=aggregator",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + m.path("aggregator.crt"),
		"--proxy-client-key-file=" + m.path("aggregator.key"),

		"--api-audiences=" + strings.Join(config.KubeAPIServer.APIAudiences, ","),
		"--service-account-issuer=" + config.KubeAPIServer.ServiceAccountIssuer,
		"--service-account-jwks-uri=" + config.KubeAPIServer.ServiceAccountJWKSURI,
		"--service-account-key-file=" + m.path(tokenVerifiersFile),
		"--service-account-signing-key-file=" + m.path(tokenSignerFile),

		// The rest only makes starting and stopping cheaper.
		"--enable-priority-and-fairness=false",
		"--profiling=false",
		"--shutdown-send-retry-after",
		"--shutdown-watch-termination-grace-period=100ms",
	}
	if config.KubeAPIServer.TokenAuthFile != "" {
		args = append(args, "--token-auth-file="+m.path(staticTokensFile))
	}
	if config.EncryptionConfigSecretHash != "" {
		args = append(args, "--encryption-provider-config="+m.path(encryptionFile))
	}
	return args
}

func (m *Master) controllerArgs(program string) []string {
	args := []string{
		"--kubeconfig=" + m.path(program+".kubeconfig"),
		"--secure-port=0",
		"--kube-api-qps=200",
		"--kube-api-burst=400",
		"--leader-elect-lease-duration=12s",
		"--leader-elect-renew-deadline=10s",
		"--leader-elect-retry-period=500ms",
	}
	if program == "kube-scheduler" {
		return args
	}
	return append(args,
		"--root-ca-file="+m.bundle(state.KubernetesCA),
		"--service-account-private-key-file="+m.path(tokenSignerFile),
		"--use-service-account-credentials",
		"--controllers=serviceaccount-token,serviceaccount,root-ca-cert-publisher,namespace,garbagecollector,podgc,"+
			"deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,nodelifecycle,taint-eviction-controller",
	)
}
