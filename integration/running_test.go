package integration

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/report"
)

// The exit codes are a promise to scripts, so they are spelled out here and not imported.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitRefused     = 3
	exitLocked      = 4
	exitPaused      = 5
	exitInterrupted = 130
)

// background is a rotator whose progress a test follows.
type background struct {
	t        *testing.T
	command  *exec.Cmd
	progress *bufio.Scanner
	log      bytes.Buffer
}

func startRotator(t *testing.T, l *labtest.Lab, args ...string) *background {
	t.Helper()
	b := &background{t: t, command: l.Command("rotator", append(args, "--log-format", "json")...)}
	b.progress = bufio.NewScanner(must(b.command.StderrPipe())(t))
	if err := b.command.Start(); err != nil {
		t.Fatal(err)
	}
	return b
}

// await reads on until a line of this phase holds the text.
func (b *background) await(phase, text string) {
	b.t.Helper()
	for b.progress.Scan() {
		b.log.WriteString(b.progress.Text() + "\n")
		var entry struct{ Phase, Message string }
		if json.Unmarshal(b.progress.Bytes(), &entry) == nil && entry.Phase == phase && strings.Contains(entry.Message, text) {
			return
		}
	}
	b.t.Fatalf("rotator ended without saying %q in %s:\n%s", text, phase, &b.log)
}

func (b *background) signal(signal syscall.Signal) {
	b.t.Helper()
	if err := b.command.Process.Signal(signal); err != nil {
		b.t.Fatal(err)
	}
}

// exitCode waits for the end. It is -1 after SIGKILL.
func (b *background) exitCode() int {
	for b.progress.Scan() {
		b.log.WriteString(b.progress.Text() + "\n")
	}
	_ = b.command.Wait() // the code says it all
	return b.command.ProcessState.ExitCode()
}

// expectExit runs rotator, and checks its exit code and that its errors hold each text.
func expectExit(t *testing.T, l *labtest.Lab, code int, args string, texts ...string) labtest.Result {
	t.Helper()
	result := l.Run("rotator", strings.Fields(args)...)
	// A text may be wrapped over several lines.
	said := strings.Join(strings.Fields(result.Stderr), " ")
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("rotator %s did not say %q:\n%s", args, text, result.Stderr)
		}
	}
	if result.ExitCode != code {
		t.Fatalf("rotator %s exited with %d, want %d:\n%s", args, result.ExitCode, code, result.Stderr)
	}
	return result
}

func statusOf(t *testing.T, l *labtest.Lab) (status report.Status) {
	t.Helper()
	if err := json.Unmarshal([]byte(l.MustRun("rotator", "status", "-o", "json")), &status); err != nil {
		t.Fatal(err)
	}
	return status
}

// expectUndisturbed checks what a graceful rotation promises to the cluster's clients.
func expectUndisturbed(t *testing.T, l *labtest.Lab, replaced labreport.Replaced) {
	t.Helper()
	expectNoRefusals(t, l, replaced)
	if got := l.Report(); got.Unavailable != 0 {
		t.Errorf("%d calls found the API unavailable: %+v", got.Unavailable, got.Failures)
	}
}

func expectReplaced(t *testing.T, l *labtest.Lab, want labreport.Replaced) {
	t.Helper()
	if got := l.Report().Replaced; got != want {
		t.Errorf("replaced %+v, want %+v", got, want)
	}
}

// expectNoRefusals is expectUndisturbed for a lone master, whose replacement is an outage.
func expectNoRefusals(t *testing.T, l *labtest.Lab, replaced labreport.Replaced) {
	t.Helper()
	got := l.Report()
	t.Logf("%d requests, %d auth failures, %d unavailable, token Secret gap %.1f s, replaced %+v",
		got.Requests, got.AuthFailures, got.Unavailable, got.TokenSecretGap, got.Replaced)
	if got.Requests == 0 || got.AuthFailures != 0 {
		t.Errorf("want requests and none refused; failures: %+v", got.Failures)
	}
	expectReplaced(t, l, replaced)
}

func expectNoPendingChanges(t *testing.T, l *labtest.Lab) {
	t.Helper()
	if output := l.MustRun("kops", "update", "cluster"); !strings.Contains(output, "No changes need to be applied") {
		t.Errorf("kops has changes pending:\n%s", output)
	}
}

// podUIDs lists the pods of one of the lab's sample workloads.
func podUIDs(t *testing.T, l *labtest.Lab, app string) (uids []string) {
	t.Helper()
	for _, pod := range must(l.Kube.CoreV1().Pods("samples").List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app}))(t).Items {
		uids = append(uids, string(pod.UID))
	}
	if len(uids) == 0 {
		t.Fatalf("%s has no pods", app)
	}
	return uids
}
