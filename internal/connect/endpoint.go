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
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/internal/exit"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/words"
)

func internalName(cluster *kops.Cluster) string { return "api.internal." + cluster.Name }

// findEndpoint never takes the current context, which may be another cluster's.
func findEndpoint(target Target, cluster *kops.Cluster) (kube.Endpoint, error) {
	config, err := loadKubeconfig(target.Kubeconfig)
	if err != nil {
		return kube.Endpoint{}, err
	}
	endpoint := kube.Endpoint{Server: cluster.Spec.MasterPublicName, TLSServerName: internalName(cluster)}
	name := cmp.Or(target.Context, cluster.Name)
	// A cluster on another cloud is refused later, which is more use than asking for its address.
	needsAddress := !target.StoreOnly && cluster.Spec.CloudProvider == "aws"
	switch context := config.Contexts[name]; {
	case context != nil && config.Clusters[context.Cluster] != nil:
		found := config.Clusters[context.Cluster]
		endpoint = kube.Endpoint{Server: found.Server, TLSServerName: cmp.Or(found.TLSServerName, endpoint.TLSServerName), ProxyURL: found.ProxyURL}
	case target.Context != "":
		return endpoint, exit.Usage.Errorf("the kubeconfig has no context %q with a cluster", name).
			WithHint("it has %s", cmp.Or(words.Some(slices.Sorted(maps.Keys(config.Contexts))), "none"))
	case endpoint.Server == "" && needsAddress:
		return endpoint, exit.Usage.Errorf("the kubeconfig has no context named %s, so the API's address is unknown", name).
			WithHint("run `kops export kubeconfig --name %s`, which needs no --admin, or name a context with --context", name)
	case endpoint.Server == "":
		endpoint.Server = internalName(cluster)
	}
	server, isHTTPS := serverURL(endpoint.Server, cluster.Spec)
	if !isHTTPS {
		return endpoint, exit.Usage.Errorf("the server of the context %s is not an https:// URL", name).WithHint("export the kubeconfig again with kOps")
	}
	endpoint.Server = server
	return endpoint, nil
}

// loadKubeconfig reads one file, or for "" those that kubectl would.
func loadKubeconfig(explicit string) (*api.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = explicit, nil
	if config, err := rules.Load(); err == nil {
		return config, nil
	}
	// The parser's own words could quote a key, so only the files are named.
	var broken []string
	for _, path := range rules.GetLoadingPrecedence() {
		_, err := clientcmd.LoadFromFile(path)
		mayBeAbsent := path != explicit && os.IsNotExist(err)
		if err != nil && !mayBeAbsent {
			broken = append(broken, path)
		}
	}
	return nil, exit.Usage.Errorf("cannot read the kubeconfig %s", strings.Join(broken, ", ")).
		WithHint("`kubectl config view` says what is wrong with it")
}

func serverURL(address string, spec kops.Spec) (server string, isHTTPS bool) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || parsed.Scheme != "https" {
		return "", false
	}
	// A balancer with a certificate of its own passes client certificates on this port only.
	if spec.API.LoadBalancer.SSLCertificate != "" && cmp.Or(parsed.Port(), "443") == "443" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), "8443")
	}
	return parsed.String(), true
}
