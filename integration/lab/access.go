package lab

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/network"
	"rotator/integration/lab/state"
)

// openNetwork opens every way into the cluster, and writes the kubeconfigs that use them.
func (l *lab) openNetwork(ctx context.Context) error {
	balancerAddress := l.address(balancerPort)
	balancer, err := net.Listen("tcp", balancerAddress)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { balancer.Close() })
	go network.Dialer(l.dialAPI).Forward(balancer)

	proxy, err := net.Listen("tcp", l.address(proxyPort))
	if err != nil {
		return err
	}
	l.serve(ctx, proxy, network.Proxy(func(address string) network.Dialer {
		if address == balancerAddress {
			return l.dialAPI
		}
		if l.instancesBlocked.Load() {
			return nil
		}
		return l.routes.Find(address)
	}))

	// API servers reach kubelets through this one, which is never blocked.
	egress, err := net.Listen("unix", l.egressSocket())
	if err != nil {
		return err
	}
	l.serve(ctx, egress, network.Proxy(l.routes.Find))

	if err := l.serveAdminAPI(ctx); err != nil {
		return err
	}
	return l.writeOperatorKubeconfig(ctx, api.Cluster{Server: l.info.API, ProxyURL: l.proxyURL(), TLSServerName: APIName})
}

// dialAPI is the operator's way to the API.
func (l *lab) dialAPI(ctx context.Context) (net.Conn, error) {
	if l.APINameLag > 0 {
		return l.real.dialByName(ctx)
	}
	return l.loadBalancer.Dial(ctx)
}

func (l *lab) proxyURL() string { return "http://" + l.address(proxyPort) }

// egressSocket is in the abstract namespace, since the lab's directory may be too long for a socket's path.
func (l *lab) egressSocket() string { return "@rotator-lab-" + l.ip() }

// writeOperatorKubeconfig uses the kubernetes-ca keyset as it is now.
func (l *lab) writeOperatorKubeconfig(ctx context.Context, cluster api.Cluster) error {
	keyset, err := l.store.Keyset(ctx, state.KubernetesCA)
	if err != nil {
		return err
	}
	signer, err := keyset.Pair(keyset.SigningID())
	if err != nil {
		return err
	}
	operator, err := signer.Issue(certs.Admin("operator"))
	if err != nil {
		return err
	}
	cluster.CertificateAuthorityData = keyset.Bundle()
	return operator.WriteKubeconfig(l.dir.Kubeconfig(), ClusterName, cluster)
}

// serveAdminAPI serves the API under an authority of the lab's own, which no rotation touches and no master trusts.
// Each request goes on to a ready master with a certificate from that master's own key.
func (l *lab) serveAdminAPI(ctx context.Context) error {
	authority, err := certs.NewAuthority("lab")
	if err != nil {
		return err
	}
	pair, err := authority.Issue(certs.Subject{Name: "lab", Hosts: []string{l.ip()}})
	if err != nil {
		return err
	}
	address := l.address(adminPort)
	listener, err := tls.Listen("tcp", address, &tls.Config{
		Certificates: []tls.Certificate{pair.Parsed},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    certs.Pool(authority.CertPEM),
	})
	if err != nil {
		return err
	}
	l.serve(ctx, listener, &httputil.ReverseProxy{
		Rewrite:       func(*httputil.ProxyRequest) {}, // the transport chooses the master
		Transport:     &l.masters,
		FlushInterval: -1, // at once, for watches
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})

	l.admin, err = kubernetes.NewForConfig(&rest.Config{
		Host:          "https://" + APIName,
		Transport:     &l.masters,
		QPS:           -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	if err != nil {
		return err
	}
	return pair.WriteKubeconfig(l.dir.AdminKubeconfig(), "lab-admin", api.Cluster{Server: "https://" + address, CertificateAuthorityData: authority.CertPEM})
}
