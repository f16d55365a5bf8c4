package connect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rotator/internal/kops"
)

const soundConfig = `
current-context: other
contexts:
- {name: other, context: {cluster: other}}
- {name: known.example.com, context: {cluster: known}}
- {name: inside.example.com, context: {cluster: inside}}
- {name: login.example.com, context: {cluster: login}}
- {name: proxied.example.com, context: {cluster: proxied}}
clusters:
- {name: inside, cluster: {server: "https://api.internal.inside.example.com"}}
- {name: login, cluster: {server: "https://me:hidden@balancer.example.com?token=hidden"}}
- {name: proxied, cluster: {server: "https://balancer.example.com", proxy-url: "http://me:12/hidden@proxy.example.com"}}
- {name: other, cluster: {server: "http://other.example.com"}}
- {name: known, cluster: {server: "https://balancer.example.com/"}}
`

func TestTheAPIsAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"sound": soundConfig, "broken": "users: hidden"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	private := kops.Spec{CloudProvider: "aws"}
	public, certified := private, private
	public.MasterPublicName = "api.example.com"
	certified.API.LoadBalancer.SSLCertificate = "arn"
	balancedInside := certified
	balancedInside.API.LoadBalancer.UseForInternalAPI = true

	for _, test := range []struct {
		files, cluster string
		spec           kops.Spec
		target         Target
		want           string // the server, or a part of the error
	}{
		{"absent sound", "known", public, Target{}, "https://balancer.example.com"},
		{"sound", "known", certified, Target{}, "https://balancer.example.com:8443"},
		{"sound", "inside", certified, Target{}, "https://api.internal.inside.example.com"},
		{"sound", "inside", balancedInside, Target{}, "https://api.internal.inside.example.com:8443"},
		{"sound", "login", public, Target{}, "https://balancer.example.com"},
		{"sound", "proxied", public, Target{}, "sound: the proxy-url is not"},
		{"sound", "unknown", public, Target{}, "https://api.example.com"},
		{"sound", "unknown", private, Target{StoreOnly: true}, "https://api.internal.unknown.example.com"},
		{"sound", "unknown", private, Target{}, "address is unknown"},
		{"sound", "known", public, Target{Context: "typo"}, `no context "typo"`},
		{"sound", "known", public, Target{Context: "other"}, "not an https:// URL"},
		{"absent sound broken", "known", public, Target{}, "cannot read the kubeconfig broken: users has a value of the wrong type"},
		{"sound", "known", public, Target{Kubeconfig: "absent"}, "cannot read the kubeconfig absent"},
	} {
		t.Setenv("KUBECONFIG", strings.ReplaceAll(test.files, " ", string(filepath.ListSeparator)))
		endpoint, err := findEndpoint(test.target, &kops.Cluster{Name: test.cluster + ".example.com", Spec: test.spec})
		if err == nil && endpoint.Server != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("want %q, got %q, %v", test.want, endpoint.Server, err)
		}
	}
}
