package connect

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/kops"
	"rotator/internal/kube"
	"rotator/internal/kubeconfig"
	"rotator/internal/words"
)

func internalName(cluster *kops.Cluster) string { return "api.internal." + cluster.Name }

// findEndpoint never takes the current context, which may be another cluster's.
func findEndpoint(target Target, cluster *kops.Cluster) (kube.Endpoint, error) {
	config, err := kubeconfig.Load(target.Kubeconfig)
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
		if err := kubeconfig.CheckProxy(found.ProxyURL); err != nil && !target.StoreOnly {
			return kube.Endpoint{}, fault.Usage.Errorf("cannot use the kubeconfig %s: %w", found.LocationOfOrigin, err).WithHint("correct the cluster %s there", context.Cluster)
		}
	case target.Context != "":
		return endpoint, fault.Usage.Errorf("the kubeconfig has no context %q with a cluster", name).
			WithHint("it has %s", cmp.Or(words.Some(slices.Sorted(maps.Keys(config.Contexts))), "none"))
	case endpoint.Server == "" && needsAddress:
		return endpoint, fault.Usage.Errorf("the kubeconfig has no context named %s, so the API's address is unknown", name).
			WithHint("run `kops export kubeconfig --name %s`, which needs no --admin, or name a context with --context", name)
	case endpoint.Server == "":
		endpoint.Server = internalName(cluster)
	}
	server, isHTTPS := serverURL(endpoint.Server, cluster)
	if !isHTTPS {
		return endpoint, fault.Usage.Errorf("the server of the context %s is not an https:// URL", name).WithHint("export the kubeconfig again with kOps")
	}
	endpoint.Server = server
	return endpoint, nil
}

func serverURL(address string, cluster *kops.Cluster) (server string, isHTTPS bool) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, ok := kubeconfig.ParseURL(strings.TrimRight(address, "/"))
	if !ok || parsed.Scheme != "https" {
		return "", false
	}
	// The address is printed, and rotator brings its own credential.
	parsed.User, parsed.RawQuery, parsed.Fragment = nil, "", ""
	// A balancer with a certificate of its own passes client certificates on this port only.
	if cluster.Spec.API.LoadBalancer.SSLCertificate != "" && cmp.Or(parsed.Port(), "443") == "443" && !leadsToMasters(parsed.Hostname(), cluster) {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), "8443")
	}
	return parsed.String(), true
}

// leadsToMasters reports whether a name bypasses the balancer, as that of `kops export kubeconfig --internal` usually does.
func leadsToMasters(host string, cluster *kops.Cluster) bool {
	internal, spec := internalName(cluster), cluster.Spec
	return strings.EqualFold(strings.TrimSuffix(host, "."), internal) && !spec.API.LoadBalancer.UseForInternalAPI && spec.MasterPublicName != internal
}
