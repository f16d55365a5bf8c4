package connect

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"rotator/internal/exit"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/words"
)

func internalName(cluster *kops.Cluster) string { return "api.internal." + cluster.Name }

// findEndpoint never takes the current context, which may be another cluster's.
func findEndpoint(target Target, cluster *kops.Cluster) (kube.Endpoint, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = target.Kubeconfig, nil
	config, err := rules.Load()
	if err != nil {
		// The parser's own words could quote a key.
		broken := slices.DeleteFunc(rules.GetLoadingPrecedence(), func(path string) bool {
			_, err := clientcmd.LoadFromFile(path)
			return err == nil || os.IsNotExist(err) && path != target.Kubeconfig
		})
		return kube.Endpoint{}, exit.Usage.Errorf("cannot read the kubeconfig %s", strings.Join(broken, ", ")).
			WithHint("`kubectl config view` says what is wrong with it")
	}
	endpoint := kube.Endpoint{Server: cluster.Spec.MasterPublicName, TLSServerName: internalName(cluster)}
	name := cmp.Or(target.Context, cluster.Name)
	switch context := config.Contexts[name]; {
	case context != nil && config.Clusters[context.Cluster] != nil:
		found := config.Clusters[context.Cluster]
		endpoint = kube.Endpoint{Server: found.Server, TLSServerName: cmp.Or(found.TLSServerName, endpoint.TLSServerName), ProxyURL: found.ProxyURL}
	case target.Context != "":
		return endpoint, exit.Usage.Errorf("the kubeconfig has no context %q with a cluster", name).
			WithHint("it has %s", cmp.Or(words.Some(slices.Sorted(maps.Keys(config.Contexts))), "none"))
	case endpoint.Server == "" && cluster.Spec.CloudProvider == "aws" && !target.StoreOnly:
		return endpoint, exit.Usage.Errorf("the kubeconfig has no context named %s, so the API's address is unknown", name).
			WithHint("run `kops export kubeconfig --name %s`, which needs no --admin, or name a context with --context", name)
	case endpoint.Server == "":
		endpoint.Server = internalName(cluster)
	}
	if !strings.Contains(endpoint.Server, "://") {
		endpoint.Server = "https://" + endpoint.Server
	}
	server, err := url.Parse(strings.TrimRight(endpoint.Server, "/"))
	if err != nil || server.Scheme != "https" {
		return endpoint, exit.Usage.Errorf("the server of the context %s is not an https:// URL", name).WithHint("export the kubeconfig again with kOps")
	}
	// A balancer with a certificate of its own passes client certificates on this port only.
	if cluster.Spec.API.LoadBalancer.SSLCertificate != "" && cmp.Or(server.Port(), "443") == "443" {
		server.Host = net.JoinHostPort(server.Hostname(), "8443")
	}
	endpoint.Server = server.String()
	return endpoint, nil
}
