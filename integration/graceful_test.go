package integration

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

// One lab serves all three, in the order in which an operator might meet them.
func TestGracefulRotations(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 3})
	previewWritesNothing(t, l)
	rotateEverything(t, l)
	rotateServiceAccountThroughTheBalancer(t, l)
}

func previewWritesNothing(t *testing.T, l *labtest.Lab) {
	before, pods := storeFiles(t, l), podUIDs(t, l, "agent")
	plan := l.MustRun("rotator", "rotate")
	if !maps.EqualFunc(before, storeFiles(t, l), bytes.Equal) || !slices.Equal(pods, podUIDs(t, l, "agent")) {
		t.Error("the dry run changed something")
	}
	if strings.Contains(plan, "write-refused") {
		t.Errorf("the dry run finds a write refused on a sound cluster:\n%s", plan)
	}
	wanted := []string{"stage", "promote", "reissue", "distrust", "verify", "samples/legacy-token", "SSH key"}
	for name, keyset := range keysetsByKops(t, l) {
		wanted = append(wanted, name, keyset.Primary.Id, keyset.Primary.Certificate.Certificate.NotAfter.Format(time.DateOnly))
	}
	for _, instance := range l.Report().Instances {
		wanted = append(wanted, instance.ID)
	}
	for _, text := range wanted {
		if !strings.Contains(plan, text) {
			t.Fatalf("the dry run lacks %q:\n%s", text, plan)
		}
	}
}

func rotateEverything(t *testing.T, l *labtest.Lab) {
	old, before, oldMaterial := takeCredentials(t, l), keysetsByKops(t, l), secretMaterial(t, l)
	old.expect(t, l, http.StatusOK)
	l.Reset()

	run := expectExit(t, l, exitDone, "rotate --yes")

	replaced := labreport.Replaced{Masters: 9, Nodes: 3}
	expectUndisturbed(t, l, replaced)
	if gap := l.Report().TokenSecretGap; gap <= 0 || gap >= 15 {
		t.Errorf("the token Secret's gap was %.1f s, want one under 15 s", gap)
	}
	old.expect(t, l, http.StatusUnauthorized)
	takeCredentials(t, l).expect(t, l, http.StatusOK)
	expectRotated(t, before, keysetsByKops(t, l))
	expectNoPendingChanges(t, l)

	status := statusOf(t, l)
	proven := slices.DeleteFunc(slices.Clone(status.Proof), func(check report.Check) bool { return check.Old != report.Refused || check.New != report.Accepted })
	const servers, keysets, tokens, oldClient, kubelets, bundles, jwks = 3, 3, 9, 1, 6, 2, 1
	const etcdPorts, encrypted, leaves = servers * 4, 1, servers + kubelets
	const checks = servers*(keysets+tokens+oldClient) + kubelets + bundles + jwks + 2*etcdPorts + encrypted + leaves // a port shows its CA and its own key
	expectProven(t, "the proof", status.Proof, "etcd-manager-ca")                                                    // the simulated lab has no etcd-manager
	if status.State != report.Finished || len(status.Replaced) != replaced.Masters+replaced.Nodes || len(proven) != checks {
		t.Errorf("the status is %s, with %d machines and %d proven checks", status.State, len(status.Replaced), len(proven))
	}
	verify := expectExit(t, l, exitDone, "verify -o markdown")
	written := map[string]string{
		"the result": run.Stdout, "the progress": run.Stderr, "the proof": verify.Stdout + verify.Stderr,
		"the status": l.MustRun("rotator", "status", "-o", "json"), "the checkpoint": checkpoint(t, l),
	}
	if err := leakIn(written, append(oldMaterial, secretMaterial(t, l)...)); err != nil {
		t.Error(err)
	}

	expectExit(t, l, exitRefused, "rotate --yes", "has finished", "--id")
	expectExit(t, l, exitDone, "rotate --yes --id "+status.RotationID, "nothing to do")
}

func rotateServiceAccountThroughTheBalancer(t *testing.T, l *labtest.Lab) {
	old, tokenless, holders := takeCredentials(t, l), podUIDs(t, l, "no-token"), podUIDs(t, l, "projected-token")
	l.BlockInstances()
	l.Reset()

	expectExit(t, l, exitDone, "rotate --yes --id tokens-only --only service-account")

	expectUndisturbed(t, l, labreport.Replaced{Masters: 9})
	if !slices.Equal(tokenless, podUIDs(t, l, "no-token")) {
		t.Error("a pod with no token was restarted")
	}
	if slices.ContainsFunc(podUIDs(t, l, "projected-token"), func(uid string) bool { return slices.Contains(holders, uid) }) {
		t.Error("a pod with an old token was left")
	}
	old.expect(t, l, http.StatusUnauthorized, accountToken)
	old.expect(t, l, http.StatusOK, adminCertificate, staticToken)
}
