package integration

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	"rotator/internal/report"
)

const restartTokenHolders = "service-account --restart --yes"

// A disruption budget keeps a rotation from restarting one Deployment, and `rotator consumers` does it later.
func TestRestartingTheHoldersOfACredential(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 1})
	for _, credential := range []string{"kubernetes-ca", "service-account", "tokens", "encryption-key", "leaf-certs"} {
		expectHolders(t, l, credential+" --restart --yes", "exit 0")
	}

	bare := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "bare", Labels: map[string]string{"app": "bare"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "localhost/app:1"}}},
	}
	must(l.Kube.CoreV1().Pods("samples").Create(t.Context(), bare, metav1.CreateOptions{}))(t)
	allowUnavailable(l, 0)
	const stale = "bare=stale projected-token=stale projected-token=stale exit 0"
	const planned = "bare=stale projected-token=stale,planned projected-token=stale,planned exit "

	rotation := startRotator(t, l, "rotate", "--yes", "--only", "service-account")
	rotation.await("reissue", "reissued")
	awaitHolders(t, l, "service-account", stale)
	expectHolders(t, l, restartTokenHolders, planned+"4")
	if refusal := expectExit(t, l, exitLocked, "consumers "+restartTokenHolders, "rotator status"); strings.Contains(refusal.Stderr, "--take-over") {
		t.Errorf("the hint names a flag that the command lacks:\n%s", refusal.Stderr)
	}
	rotation.signal(syscall.SIGINT)
	if code := rotation.exitCode(); code != 130 {
		t.Fatalf("the rotation exited with %d:\n%s", code, &rotation.log)
	}

	others := func() []string {
		return slices.Concat(podUIDs(t, l, "bare"), podUIDs(t, l, "no-token"), podUIDs(t, l, "token-secret"), podUIDs(t, l, "stateful"), podUIDs(t, l, "agent"))
	}
	old, untouched := podUIDs(t, l, "projected-token"), others()
	expectHolders(t, l, restartTokenHolders+" --timeout 1s", "bare=stale projected-token=stale,failed projected-token=stale,failed exit 1")
	allowUnavailable(l, 1)
	expectHolders(t, l, "service-account --restart", planned+"0")
	if !slices.Equal(old, podUIDs(t, l, "projected-token")) {
		t.Fatal("a pod was restarted against its budget, or without --yes")
	}

	expectHolders(t, l, restartTokenHolders, "bare=stale projected-token=current,done projected-token=current,done exit 3")
	restarted := podUIDs(t, l, "projected-token")
	if len(restarted) != len(old) || slices.ContainsFunc(restarted, func(uid string) bool { return slices.Contains(old, uid) }) {
		t.Errorf("the pods went from %v to %v", old, restarted)
	}
	expectHolders(t, l, restartTokenHolders, "bare=stale exit 3")
	if !slices.Equal(restarted, podUIDs(t, l, "projected-token")) || !slices.Equal(untouched, others()) {
		t.Error("the retry restarted a pod, or one that was not stale was restarted")
	}

	l.MustRun("kubectl", "-n", "samples", "delete", "pod/bare")
	expectHolders(t, l, restartTokenHolders, "exit 0")
	expectExit(t, l, exitDone, "rotate --yes --until reissue")
	if !slices.Equal(restarted, podUIDs(t, l, "projected-token")) {
		t.Error("the rotation restarted the pods again")
	}
}

func allowUnavailable(l *labtest.Lab, pods int) {
	l.MustRun("kubectl", "-n", "samples", "patch", "pdb/projected-token", "--type=merge", fmt.Sprintf(`--patch={"spec": {"maxUnavailable": %d}}`, pods))
}

// holders sums up those that are not current or were restarted, as in "api=stale,planned exit 0".
func holders(t *testing.T, l *labtest.Lab, args string) string {
	t.Helper()
	run := l.Run("rotator", strings.Fields("consumers -o json "+args)...)
	var result report.Consumers
	if err := json.Unmarshal([]byte(run.Stdout), &result); err != nil || len(result.Consumers) == 0 {
		t.Fatalf("rotator consumers %s listed no one: %v\n%s", args, err, run.Stderr)
	}
	var summary []string
	for _, consumer := range result.Consumers {
		if consumer.State == report.Current && consumer.Restart == "" {
			continue
		}
		name := path.Base(consumer.Name)
		if consumer.Group != "" {
			name = path.Base(consumer.Group)
		}
		summary = append(summary, strings.TrimSuffix(fmt.Sprintf("%s=%s,%s", name, consumer.State, consumer.Restart), ","))
	}
	slices.Sort(summary)
	return strings.Join(append(summary, fmt.Sprint("exit ", run.ExitCode)), " ")
}

func expectHolders(t *testing.T, l *labtest.Lab, args, want string) {
	t.Helper()
	if got := holders(t, l, args); got != want {
		t.Errorf("rotator consumers %s: got %q, want %q", args, got, want)
	}
}

func awaitHolders(t *testing.T, l *labtest.Lab, args, want string) {
	t.Helper()
	l.Eventually(time.Minute, func() error {
		if got := holders(t, l, args); got != want {
			return fmt.Errorf("rotator consumers %s: got %q, want %q", args, got, want)
		}
		return nil
	})
}
