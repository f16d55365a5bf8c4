package integration

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

func TestGatesThenRollback(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Masters: 3, Nodes: 2})
	original, before := takeCredentials(t, l), keysetsByKops(t, l)
	secrets := l.Kube.CoreV1().Secrets("default")
	copyKubeconfig := func() {
		_ = secrets.Delete(t.Context(), "deployer", metav1.DeleteOptions{}) // the first time there is none
		copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "deployer"}, StringData: map[string]string{"config": l.MustRun("rotator", "kubeconfig")}}
		must(secrets.Create(t.Context(), copied, metav1.CreateOptions{}))(t)
	}
	copyKubeconfig()
	legacyToken := func() string {
		return string(must(l.Kube.CoreV1().Secrets("samples").Get(t.Context(), "legacy-token", metav1.GetOptions{}))(t).Data["token"])
	}
	firstToken := legacyToken()

	expectExit(t, l, exitRefused, "rotate --yes --node-rolls 2", "cannot promote", "Secret default/deployer", "--abandon-copies")
	proof := expectExit(t, l, exitRefused, "verify", "still works")
	// Only an old credential is accepted in capitals.
	if !strings.Contains(proof.Stdout, "ACCEPTED") {
		t.Errorf("the proof of an unfinished rotation shows no old credential accepted:\n%s", proof.Stdout)
	}
	// This one has both CAs, and a certificate from the new.
	copyKubeconfig()
	expectExit(t, l, exitDone, "rotate --yes --until reissue")
	withdrawn, secondToken := takeCredentials(t, l), legacyToken()

	if plan := l.MustRun("rotator", "rollback"); !strings.Contains(plan, "original") || !strings.Contains(plan, "byte for byte") || statusOf(t, l).Rollback {
		t.Errorf("the rollback's dry run is not one:\n%s", plan)
	}
	expectExit(t, l, exitDone, "rollback --yes --until promote")
	expectExit(t, l, exitRefused, "rotate --yes", "being rolled back")
	expectExit(t, l, exitRefused, "rollback --yes", "cannot distrust", "Secret default/deployer")
	expectExit(t, l, exitDone, "rollback --yes --abandon-copies")

	// Masters: stage, promote, and back through promote and distrust. Nodes: twice each way.
	expectUndisturbed(t, l, labreport.Replaced{Masters: 12, Nodes: 8})
	original.expect(t, l, http.StatusOK)
	withdrawn.expect(t, l, http.StatusUnauthorized, adminCertificate, accountToken)
	for name, keyset := range keysetsByKops(t, l) {
		if keyset.Primary.Id != before[name].Primary.Id {
			t.Errorf("%s does not sign with its original key", name)
		}
	}
	if secondToken == firstToken || legacyToken() != firstToken {
		t.Error("a token Secret's first token did not go and come back, as the plan warns")
	}
	status := statusOf(t, l)
	overrides := status.Runs[len(status.Runs)-1].Overrides
	if status.State != report.RolledBack || len(overrides) != 1 {
		t.Errorf("the status is %s, with the overrides %v", status.State, overrides)
	}
	expectNoPendingChanges(t, l)
}

// A crash of the only master stands for new keys that do not work: first a rotation's, then an emergency's.
func TestWaysOutWithTheOnlyMasterDown(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{NoWorkloads: true})
	original, secrets := takeCredentials(t, l), l.Kube.CoreV1().Secrets("default")
	// The Secret is under whichever key the master that answers writes with.
	storeThenCrash := func(name string) {
		l.Eventually(3*time.Minute, func() error {
			_, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			return err
		})
		l.CrashControlPlane()
	}
	expectSecrets := func(count int) {
		t.Helper()
		if listed := must(secrets.List(t.Context(), metav1.ListOptions{}))(t).Items; len(listed) != count {
			t.Errorf("%d of %d Secrets are left", len(listed), count)
		}
	}

	forward := startRotator(t, l, "rotate", "--yes", "--only", "kubernetes-ca,encryption-key")
	forward.await("promote", "terminated")
	forward.signal(syscall.SIGINT)
	if code := forward.exitCode(); code != exitInterrupted {
		t.Fatalf("it exited with %d:\n%s", code, &forward.log)
	}
	l.Eventually(3*time.Minute, func() error {
		if instances := l.Report().Instances; len(instances) < 3 || instances[2].Ready.IsZero() {
			return errors.New("the master of promote is not ready")
		}
		return nil
	})
	storeThenCrash("promoted")
	expectExit(t, l, exitDone, "rollback --yes")
	original.expect(t, l, http.StatusOK)
	expectSecrets(1)

	expectExit(t, l, exitDone, "rotate --yes --id leak --strategy emergency --only encryption-key --until masters")
	storeThenCrash("first-emergency")
	expectExit(t, l, exitDone, "rotate --yes --escalate", "starts over with fresh keys")
	original.expect(t, l, http.StatusUnauthorized)
	expectSecrets(2)
	expectExit(t, l, exitDone, "rotate --yes --escalate", "nothing to do")
}
