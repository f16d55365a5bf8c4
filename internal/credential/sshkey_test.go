package credential

import (
	"crypto/ed25519"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"

	"rotator/internal/intent"
	"rotator/internal/kops"
	"rotator/internal/observe"
	"rotator/pkg/phases"
)

func clusterWithSSHKey(t *testing.T, spec string) (c *optInCluster, old, next []byte) {
	c = newOptInCluster(t, sshKeyName, spec)
	newKey := func() []byte {
		public, _, err := ed25519.GenerateKey(nil)
		c.must(err)
		key, err := ssh.NewPublicKey(public)
		c.must(err)
		return ssh.MarshalAuthorizedKey(key)
	}
	old, next = newKey(), newKey()
	c.put("pki/ssh/public/admin/old", old)
	c.given = map[string][]byte{sshKeyName: next}
	return c, old, next
}

func TestMachinesAreJudgedByTheirKeyPair(t *testing.T) {
	c, old, next := clusterWithSSHKey(t, "")
	launches := map[string]observe.Launch{
		"old":       {Template: map[string]string{"KeyName": kops.KeyPairName("c", old)}},
		"new":       {Template: map[string]string{"KeyName": kops.KeyPairName("c", next)}},
		"keyless":   {Template: map[string]string{}},
		"orphaned":  {KeyPair: kops.KeyPairName("c", old)},
		"Karpenter": {},
	}
	expectStale := func(want ...string) {
		t.Helper()
		set := c.run()
		c.must(set.Write(t.Context(), phases.Staged))
		for name, launch := range launches {
			if stale := set.Stale(Boot{Launch: launch}, phases.Staged) != ""; stale != slices.Contains(want, name) {
				t.Errorf("%s is stale: %t", name, stale)
			}
		}
	}
	expectStale("old", "keyless", "orphaned")
	c.rollBack()
	expectStale("new", "keyless")
}

func TestWhatStandsInTheWayOfAnSSHKey(t *testing.T) {
	c, _, _ := clusterWithSSHKey(t, "sshKeyName: own")
	c.expectFindings("ssh-key-named")

	c, old, next := clusterWithSSHKey(t, "")
	c.expectFindings("")
	c.given[sshKeyName] = old
	c.expectFindings("file-unchanged")
	c.kind, c.given = intent.Resuming, nil
	c.expectFindings("file-missing")
	c.given = map[string][]byte{sshKeyName: next}
	c.put("pki/ssh/public/admin/second", next)
	c.expectFindings("unreadable")
}
