package lab_test

import (
	"fmt"
	"testing"

	"rotator/integration/lab/certs"
	"rotator/integration/lab/labtest"
	"rotator/integration/lab/report"
	"rotator/integration/lab/state"
)

// A count of zero means something only if each shortcut raises it.
func TestRotatingInTheWrongOrderIsSeen(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Nodes: 1})
	rollMaster := func() {
		update(l, "--yes")
		replace(t, l, report.Master)
		awaitReady(l, report.Master)
	}

	t.Log("a step that is safe fails nothing")
	stage(t, l, state.KubernetesCA)
	stage(t, l, state.ServiceAccount)
	editKeyset(t, l, state.ServiceAccount, promote)
	rollMaster()
	awaitTraffic(l)
	if got := l.Report(); got.AuthFailures != 0 || got.TokenSecretGap != 0 || got.Replaced != (report.Replaced{Masters: 1}) {
		t.Fatalf("after staging: %+v", got)
	}

	t.Log("a reissued token Secret's refusals are counted apart")
	l.MustRun("kubectl", "-n", "samples", "patch", "secret", "legacy-token", "--type=json", "-p", `[{"op":"remove","path":"/data/token"}]`)
	awaitFailure(l, report.SecretGap, "pod samples/token-secret-", "401")
	l.MustRun("kubectl", "-n", "samples", "delete", "pod", "-l", "app=token-secret")
	l.Eventually(patience, func() error {
		// A gap that is still open grows from one report to the next.
		first, second := l.Report().TokenSecretGap, l.Report().TokenSecretGap
		if first == 0 || first != second {
			return fmt.Errorf("the gap has not closed: %v s, then %v s", first, second)
		}
		return nil
	})
	if got := l.Report(); got.AuthFailures != 0 || got.Workloads["samples/token-secret"].Deletions != 1 {
		t.Fatalf("after reissuing: %+v", got)
	}

	t.Log("distrusting the old token key before pods restart refuses their tokens")
	editKeyset(t, l, state.ServiceAccount, distrustOld)
	rollMaster()
	awaitFailure(l, report.AuthFailure, "pod samples/stateful-0", "401")
	wantAuthFailuresCounted(t, l)

	t.Log("promoting a CA before nodes and pods trust it breaks their connections")
	editKeyset(t, l, state.KubernetesCA, promote)
	rollMaster()
	l.Reset()
	awaitFailure(l, report.AuthFailure, "pod samples/stateful-0", "unknown authority")
	awaitFailure(l, report.AuthFailure, "kubelet "+newest(l, report.Node).ID, "unknown authority")
	wantAuthFailuresCounted(t, l)
}

func wantAuthFailuresCounted(t *testing.T, l *labtest.Lab) {
	t.Helper()
	if l.Report().AuthFailures == 0 {
		t.Error("the failures are listed but not counted")
	}
}

func TestAMachineBootsOnlyAsItWouldUnderKops(t *testing.T) {
	l := labtest.Start(t, labtest.Options{Nodes: 1, NoWorkloads: true})
	stage(t, l, state.KubernetesCA)
	editKeyset(t, l, state.KubernetesCA, promote)
	update(l, "--yes")
	replace(t, l, report.Node)
	awaitStuck(l, report.Node, "does not sign with key")

	editKeyset(t, l, state.KubernetesCA, func(k *state.Keyset) { k.Spec.PrimaryID = k.Spec.Keys[0].ID })
	update(l, "--yes")
	file := state.KubeEnv{InstanceGroupName: newest(l, report.Node).Group}.NodeupConfigFile()
	config, err := l.Store.Read(t.Context(), file)
	must(t, err)
	must(t, l.Store.Write(t.Context(), file, append(config, '\n')))
	replace(t, l, report.Node)
	awaitStuck(l, report.Node, "no longer has the hash")
	must(t, l.Store.Write(t.Context(), file, config))
	awaitReady(l, report.Node)

	editKeyset(t, l, state.EtcdClientsCA, func(k *state.Keyset) {
		signer, err := k.Pair(k.SigningID())
		must(t, err)
		ecdsa, err := signer.Issue(certs.Subject{Name: state.EtcdClientsCA})
		must(t, err)
		k.Spec.Keys[0].PublicMaterial, k.Spec.Keys[0].PrivateMaterial = ecdsa.CertPEM, ecdsa.KeyPEM
	})
	replace(t, l, report.Master)
	awaitStuck(l, report.Master, "only RSA keys")
}
