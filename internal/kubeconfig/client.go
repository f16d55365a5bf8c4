package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rotator/internal/fault"
	"rotator/internal/words"
)

// Client returns what kubectl would connect with, and the namespace. The Host holds no password.
func Client(explicit string, overrides *clientcmd.ConfigOverrides) (*rest.Config, string, error) {
	raw, err := Load(explicit)
	if err != nil {
		return nil, "", err
	}
	rules := loadingRules(explicit)
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loaded{rules, raw}, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fault.Usage.Errorf("no Kubernetes cluster is configured").WithHint("pass --kubeconfig, or set KUBECONFIG")
	}
	namespace, _, namespaceErr := loader.Namespace()
	if err = cmp.Or(err, namespaceErr, CheckProxy(proxyOf(raw, overrides))); err == nil {
		config, err = guarded(config)
	}
	if err != nil {
		files := slices.DeleteFunc(rules.GetLoadingPrecedence(), func(path string) bool { return !exists(path) })
		return nil, "", fault.Usage.Errorf("cannot use the kubeconfig %s: %s", cmp.Or(strings.Join(files, ", "), "of the flags or the pod"), whyUnusable(err)).
			WithHint("check --kubeconfig and --context")
	}
	return config, namespace, nil
}

// loaded spares client-go a second reading, which a pipe would not allow.
type loaded struct {
	*clientcmd.ClientConfigLoadingRules
	config *api.Config
}

func (l loaded) Load() (*api.Config, error) { return l.config, nil }

func proxyOf(raw *api.Config, overrides *clientcmd.ConfigOverrides) string {
	name := overrides.Context.Cluster
	if context := raw.Contexts[cmp.Or(overrides.CurrentContext, raw.CurrentContext)]; context != nil {
		name = cmp.Or(name, context.Cluster)
	}
	if cluster := raw.Clusters[name]; cluster != nil {
		return cmp.Or(overrides.ClusterInfo.ProxyURL, cluster.ProxyURL)
	}
	return overrides.ClusterInfo.ProxyURL
}

const escapeAdvice = "; a password in it must be percent-encoded"

var errProxy = errors.New("the proxy-url is not an http, https or socks5 URL" + escapeAdvice)

// CheckProxy refuses a proxy-url that could not be dialled without quoting its password.
func CheckProxy(address string) error {
	parsed, ok := ParseURL(address)
	if address != "" && (!ok || hasStrayAt(parsed) || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme)) {
		return errProxy
	}
	return nil
}

// ParseURL also refuses user:12/34@host, where a bare / ? or # makes the user pass for a host and the rest for a path.
// A host with a dot is believed, since a gateway's path may have an @.
func ParseURL(address string) (*url.URL, bool) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return nil, false
	}
	mayBeUser := strings.Contains(parsed.Host, ":") && !strings.Contains(parsed.Host, ".") && parsed.Hostname() != "localhost"
	return parsed, !mayBeUser || !hasStrayAt(parsed)
}

func hasStrayAt(parsed *url.URL) bool {
	return strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@")
}

var unreadableFile = regexp.MustCompile(`^unable to read ([a-z-]+) `)

func whyUnusable(err error) string {
	if several, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		return strings.Join(words.Map(several.Errors(), whyUnusable), "; ")
	}
	// A key or token that was pasted where its file's name belongs would be quoted as that name.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		field := "tokenFile"
		if found := unreadableFile.FindStringSubmatch(err.Error()); found != nil {
			field = found[1]
		}
		return fmt.Sprintf("cannot read the file that %s names: %v", field, failed.Err)
	}
	if strings.Contains(err.Error(), "proxy-url") {
		return errProxy.Error()
	}
	return err.Error()
}

// guarded returns a configuration whose requests cannot fail with a credential in the error.
func guarded(config *rest.Config) (*rest.Config, error) {
	address, hasScheme := config.Host, strings.Contains(config.Host, "://")
	if !hasScheme {
		address = "//" + address
	}
	server, ok := ParseURL(address)
	if !ok {
		return nil, errors.New("the server is not a URL" + escapeAdvice)
	}
	if user := server.User; user != nil {
		// net/http would send these in place of any token.
		config.Username, config.BearerToken, config.BearerTokenFile = user.Username(), "", ""
		config.Password, _ = user.Password()
	}
	server.User, server.RawQuery, server.Fragment = nil, "", ""
	config.Host = strings.TrimPrefix(server.String(), "//")

	transport, err := rest.TransportFor(config)
	if err != nil || config.ExecProvider == nil {
		return config, err
	}
	// client-go puts the plugin outside any wrapper that a configuration names.
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &rest.Config{Host: strings.TrimSuffix(base.String(), "/"), Timeout: config.Timeout, Transport: discreet{transport}}, nil
}

// discreet keeps a credential plugin's output out of a request's error.
type discreet struct{ http.RoundTripper }

func (d discreet) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(request)
	if err != nil && WithoutPluginOutput(err.Error()) != err.Error() {
		err = errors.New(WithoutPluginOutput(err.Error()))
	}
	return response, err
}

// WithoutPluginOutput cuts one of client-go's messages where it may begin to quote a credential plugin.
func WithoutPluginOutput(message string) string {
	if before, _, found := strings.Cut(message, "decoding stdout: "); found {
		return before + "the kubeconfig's exec plugin did not print an ExecCredential that can be read"
	}
	return message
}
