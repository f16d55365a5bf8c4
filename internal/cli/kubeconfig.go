package cli

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/internal/kube"
	"rotator/internal/rotation"
	"rotator/pkg/pki"
)

func newKubeconfig() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an admin kubeconfig that is right for the present phase",
		Long: `Print a kubeconfig with the CAs that API servers may present now, and a new
cluster-admin certificate from the CA that all of them accept. It holds a
private key, so keep it as you would a password. It changes nothing.`,
		Example: `  (umask 077; rotator kubeconfig > admin.kubeconfig)
  kubectl --kubeconfig admin.kubeconfig get nodes

  # For one CI job
  rotator kubeconfig --validity 30m > "$RUNNER_TEMP/kubeconfig"`,
	}
	validity := 18 * time.Hour
	inSection(command, "Certificate", func() {
		command.Flags().Var(parsed(&validity, "duration", parseLimit), "validity", "how long the certificate lasts (default 18h)")
	})
	f := addClusterFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		s, err := f.open(command.Context(), command)
		if err != nil {
			return err
		}
		identity, err := rotation.Identity(command.Context(), s.edges)
		s.display.Close()
		if err != nil {
			return err
		}
		config, err := adminKubeconfig(s.edges.Cluster.Name, s.endpoint, identity, validity)
		if err != nil {
			return err
		}
		_, err = command.OutOrStdout().Write(config)
		return err
	}
	return command
}

func adminKubeconfig(cluster string, endpoint kube.Endpoint, identity kube.Identity, validity time.Duration) ([]byte, error) {
	admin, err := identity.Signer.IssueClient(pkix.Name{CommonName: "rotator-" + userName(), Organization: []string{"system:masters"}}, validity)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(admin.PrivateKey)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(api.Config{
		CurrentContext: cluster,
		Contexts:       map[string]*api.Context{cluster: {Cluster: cluster, AuthInfo: cluster}},
		Clusters: map[string]*api.Cluster{cluster: {
			Server:                   endpoint.Server,
			TLSServerName:            endpoint.TLSServerName,
			ProxyURL:                 endpoint.ProxyURL,
			CertificateAuthorityData: pki.Bundle(identity.Roots),
		}},
		AuthInfos: map[string]*api.AuthInfo{cluster: {
			ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: admin.Certificate[0]}),
			ClientKeyData:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		}},
	})
}
