package integration

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
)

func TestOptInCredentialsWithARealKops(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 1, NoWorkloads: true, Kops: labtest.RealKops(t)})
	oldKey, oldLogins, oldIPsec := newSSHKey(t), newDockerConfig(), newIPsecKey("15")
	equip(t, l, oldKey, oldLogins, oldIPsec)
	simulateCilium(t, l, oldIPsec)
	expectSettled := func() {
		t.Helper()
		l.MustRun("rotator", "verify")
		if got := l.MustRun("kops", "update", "cluster", "--create-kube-config=false"); !strings.Contains(got, "No changes need to be applied") {
			t.Errorf("kOps has more to apply:\n%s", got)
		}
	}

	// The machines booted before the cluster had Cilium. A resume needs no file.
	key, logins := newSSHKey(t), newDockerConfig()
	l.MustRun("rotator", "rotate", "--yes", "--only", "ciliumpassword", "--ssh-public-key", tempFile(t, key.text), "--docker-config", tempFile(t, logins),
		"--apply-pending-changes", "--until", "stage")
	l.MustRun("rotator", "rotate", "--yes")
	expectSettled()
	expectOnMachines(t, l, key, logins)
	if got := strings.Fields(ipsecKeyInUse(t, l)); got[0] != "1" || strings.Contains(oldIPsec, got[2]) {
		t.Errorf("Cilium has the key ID %s, and want a fresh key with the ID 1", got[0])
	}

	l.MustRun("rotator", "rollback", "--yes")
	expectSettled()
	expectOnMachines(t, l, oldKey, oldLogins)
	if ipsecKeyInUse(t, l) != "2"+strings.TrimPrefix(oldIPsec, "15") {
		t.Error("Cilium does not have its old key with the ID 2")
	}
	// The lab counts a bastion as a node.
	if got, want := l.Report().Replaced, (report.Replaced{Masters: 2, Nodes: 4}); got != want {
		t.Errorf("replaced %+v, want %+v", got, want)
	}
}

func TestOptInCredentialsAreRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 1, Nodes: 1, NoWorkloads: true})
	oldKey, oldLogins, oldIPsec := newSSHKey(t), newDockerConfig(), newIPsecKey("3")
	key := newSSHKey(t)
	expectExit(t, l, exitUsage, "rotate --yes --ssh-public-key "+tempFile(t, key.text), "has no ssh-key")
	equip(t, l, oldKey, oldLogins, oldIPsec)
	simulateCilium(t, l, oldIPsec)
	a := installAddon(t, l)

	before := storeFiles(t, l)
	expectExit(t, l, exitUsage, "rotate --yes --ssh-public-key "+tempFile(t, string(a.secret(addonCA)["tls.key"])), "private key")
	expectExit(t, l, exitUsage, "rotate --yes --docker-config "+tempFile(t, key.text), "not valid JSON")
	expectExit(t, l, exitRefused, "rotate --yes --only dockerconfig,ssh-key --docker-config "+tempFile(t, " "+oldLogins)+" --ssh-public-key "+tempFile(t, oldKey.text),
		"the dockerconfig that the cluster has now", "the ssh-key that the cluster has now")
	plan := l.Run("rotator", "rotate", "--strategy", "emergency").Stdout
	for _, advice := range []string{"--ssh-public-key", "--docker-config", "ciliumpassword", "addon-cas"} {
		if !strings.Contains(plan, advice) {
			t.Errorf("the emergency plan does not recommend %s:\n%s", advice, plan)
		}
	}
	if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) {
		t.Fatal("a refusal changed the store")
	}
}
