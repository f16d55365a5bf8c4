package phases_test

import (
	"slices"
	"strings"
	"testing"

	"rotator/pkg/phases"
)

func TestAPlanTouchesOnlyWhatItsCredentialsReach(t *testing.T) {
	for _, test := range []struct {
		credential string
		choices    phases.Choices
		tokenFile  bool
		want       string
	}{
		{"kubernetes-ca", phases.Choices{Strategy: phases.Graceful, NodeRolls: 2}, false,
			"write-keys replace-masters await-root-ca replace-nodes restart-pods | gate write-keys replace-masters | gate write-keys repair-masters replace-nodes | gate write-keys replace-masters replace-nodes prune-aggregation | prove"},
		{"etcd-clients-ca-cilium", phases.Choices{Strategy: phases.Graceful, NodeRolls: 3}, false,
			"write-keys replace-masters replace-nodes | gate write-keys replace-masters | gate replace-nodes | gate write-keys replace-masters replace-nodes | prove"},
		{"service-account", phases.Choices{Strategy: phases.Graceful, NodeRolls: 2}, false,
			"write-keys replace-masters | gate write-keys replace-masters | gate reissue-tokens restart-pods | gate write-keys replace-masters | prove"},
		{"tokens", phases.Choices{Strategy: phases.Graceful}, false, " |  |  | write-keys | prove"},
		{"tokens", phases.Choices{Strategy: phases.Graceful}, true, " |  |  | gate write-keys replace-masters | prove"},
		{"leaf-certs", phases.Choices{Strategy: phases.Graceful, NodeRolls: 2}, false, "write-keys replace-masters replace-nodes |  |  |  | prove"},
		{"etcd-peers-ca-main", phases.Choices{Strategy: phases.Emergency}, false, "write-keys | terminate-masters |  |  | prove"},
		{"encryption-key", phases.Choices{Strategy: phases.Emergency}, false, "write-keys | terminate-masters |  | rewrite-encrypted write-keys replace-masters | prove"},
	} {
		test.choices.Credentials = []string{test.credential}
		var described []string
		for _, phase := range phases.New(phases.Cluster{TokenAuthFile: test.tokenFile}, test.choices) {
			var actions []string
			for _, step := range phase.Steps {
				actions = append(actions, string(step.Action))
			}
			described = append(described, strings.Join(actions, " "))
		}
		if got := strings.Join(described, " | "); got != test.want {
			t.Errorf("%+v:\n got %s\nwant %s", test.choices, got, test.want)
		}
	}
}

func TestLeftoversAndTheDiscoveryCAAreNoCredentials(t *testing.T) {
	cluster := phases.Cluster{Keysets: []string{"service-account", "discovery-ca", "ca", "master", "etcd-manager-ca-leases"}, HasTokens: true}
	if got, want := cluster.Credentials(), []string{"etcd-manager-ca-leases", "service-account", "tokens", "leaf-certs"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
