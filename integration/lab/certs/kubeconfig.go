package certs

import (
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// WriteKubeconfig writes a kubeconfig with one context, in which p is the user.
func (p Pair) WriteKubeconfig(path, context string, cluster api.Cluster) error {
	return clientcmd.WriteToFile(api.Config{
		CurrentContext: context,
		Contexts:       map[string]*api.Context{context: {Cluster: context, AuthInfo: context}},
		Clusters:       map[string]*api.Cluster{context: &cluster},
		AuthInfos:      map[string]*api.AuthInfo{context: {ClientCertificateData: p.CertPEM, ClientKeyData: p.KeyPEM}},
	}, path)
}
