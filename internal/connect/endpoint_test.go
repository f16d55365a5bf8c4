package connect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rotator/internal/kops"
)

const kubeconfig = `
current-context: other
contexts:
- {name: other, context: {cluster: other}}
- {name: known.example.com, context: {cluster: known}}
clusters:
- {name: other, cluster: {server: "http://other.example.com"}}
- {name: known, cluster: {server: "https://balancer.example.com/"}}
`

func TestTheAPIsAddress(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"sound": kubeconfig, "broken": "users: hidden"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	private := kops.Spec{CloudProvider: "aws"}
	public, certified := private, private
	public.MasterPublicName = "api.example.com"
	certified.API.LoadBalancer.SSLCertificate = "arn"

	for _, test := range []struct {
		files, cluster string
		spec           kops.Spec
		target         Target
		want           string // the server, or a part of the error
	}{
		{"absent sound", "known", public, Target{}, "https://balancer.example.com"},
		{"sound", "known", certified, Target{}, "https://balancer.example.com:8443"},
		{"sound", "unknown", public, Target{}, "https://api.example.com"},
		{"sound", "unknown", private, Target{StoreOnly: true}, "https://api.internal.unknown.example.com"},
		{"sound", "unknown", private, Target{}, "address is unknown"},
		{"sound", "known", public, Target{Context: "typo"}, `no context "typo"`},
		{"sound", "known", public, Target{Context: "other"}, "not an https:// URL"},
		{"absent sound broken", "known", public, Target{}, "cannot read the kubeconfig broken"},
		{"sound", "known", public, Target{Kubeconfig: "absent"}, "cannot read the kubeconfig absent"},
	} {
		t.Setenv("KUBECONFIG", strings.ReplaceAll(test.files, " ", string(filepath.ListSeparator)))
		endpoint, err := findEndpoint(test.target, &kops.Cluster{Name: test.cluster + ".example.com", Spec: test.spec})
		if err == nil && endpoint.Server != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("want %q, got %q, %v", test.want, endpoint.Server, err)
		}
	}
}
