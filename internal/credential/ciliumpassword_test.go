package credential

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/internal/fault"
	"rotator/internal/kube"
	"rotator/pkg/phases"
)

const oldIPsecKey = " rfc4106(gcm(aes)) abcdef 128"

// clusterWithCilium has key 3, to which someone rotated without telling kOps.
func clusterWithCilium(t *testing.T) *optInCluster {
	c := newOptInCluster(t, ciliumPasswordName, "networking: {cilium: {}}")
	c.putSecret(ciliumPasswordName, "keys: 2 rfc4106(gcm(aes)) 012345 128")
	c.secrets[ciliumSecret] = kube.Secret{Data: map[string][]byte{"keys": []byte("3" + oldIPsecKey)}}
	c.cilium = kube.Cilium{Config: map[string]string{"enable-ipsec": "true"}, KeyIDs: map[string]int{"a": 3, "b": 3}}
	for _, node := range []string{"a", "b"} {
		c.nodes = append(c.nodes, kube.Node{Name: node, Ready: true})
		c.pods = append(c.pods, kube.Pod{Ref: kube.Ref{Namespace: "kube-system"}, Node: node, Ready: true, Labels: map[string]string{"k8s-app": "cilium"}})
	}
	return c
}

func (c *optInCluster) ipsecKey() string { return string(c.secrets[ciliumSecret].Data["keys"]) }

func (c *optInCluster) expectAwaited(at phases.Trust, want string) {
	c.t.Helper()
	if got := c.deliver(at); !strings.Contains(got, want) || want == "" && got != "" {
		c.t.Fatalf("it waits for %q, want %q", got, want)
	}
}

func TestCiliumGetsItsKeyBeforeKopsDoes(t *testing.T) {
	c := clusterWithCilium(t)
	c.nodes[1].Ready = false
	c.expectFindings("cilium-agents-unready")
	c.expectAwaited(phases.Staged, "the Node b, which is not ready")
	c.nodes[1].Ready = true
	c.expectAwaited(phases.Staged, "on a, which reports key 3, and not 4")
	c.must(c.run().Write(t.Context(), phases.Regenerated))
	if got := c.oldWorksIn(); !slices.Equal(got, []string{"Cilium's agents"}) {
		t.Errorf("the old key works in %v", got)
	}
	stored := func() string {
		secret, err := c.run().cluster().Secret(t.Context(), ciliumPasswordName)
		c.must(err)
		return string(secret.Data)
	}
	if !strings.HasPrefix(stored(), "keys: 2") {
		t.Error("kOps got the key before the agents")
	}

	c.cilium.KeyIDs = map[string]int{"a": 4, "b": 4}
	c.expectAwaited(phases.Staged, "")
	c.must(c.run().Write(t.Context(), phases.Promoted))
	if stored() != "keys: "+c.ipsecKey()+"\n" || c.oldWorksIn() != nil {
		t.Error("kOps has another key, or the proof fails")
	}
	c.expectAwaited(phases.Final, "to drop the outgoing key")
	c.now = c.now.Add(5 * time.Minute)
	c.expectAwaited(phases.Final, "")

	delete(c.files, "state/c/secrets/archive-ciliumpassword")
	c.expectFindings("archive-lost")
}

func TestCiliumsOldKeyKeepsItsIDOnlyWhileAnAgentHasIt(t *testing.T) {
	for reported, want := range map[int]string{3: "3", 4: "5"} {
		c := clusterWithCilium(t)
		c.deliver(phases.Staged)
		c.cilium.KeyIDs = map[string]int{"a": 4, "b": reported}
		c.rollBack()
		c.expectAwaited(phases.Staged, "and not "+want)
		if c.ipsecKey() != want+oldIPsecKey {
			t.Errorf("with an agent on key %d, Cilium did not get its old key as %s", reported, want)
		}
	}
}

func TestSomeoneElsesCiliumKeyIsNotOverwritten(t *testing.T) {
	c := clusterWithCilium(t)
	c.deliver(phases.Staged)
	const theirs = "5 rfc4106(gcm(aes)) 999999 128"
	c.secrets[ciliumSecret].Data["keys"] = []byte(theirs)
	if _, err := c.run().Deliver(t.Context(), phases.Promoted); fault.KindOf(err) != fault.Refused || c.ipsecKey() != theirs {
		t.Errorf("got %v", err)
	}
}
