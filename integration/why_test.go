package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	"rotator/internal/notify"
	"rotator/internal/report"
)

const webhookSecret = "/services/s3cr3t-of-the-webhook"

// inbox is a webhook that takes JSON notices.
type inbox struct {
	*httptest.Server
	mu      sync.Mutex
	notices []notify.Notice
}

func openInbox(t *testing.T) *inbox {
	box := &inbox{}
	box.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var notice notify.Notice
		if request.URL.Path != webhookSecret || json.NewDecoder(request.Body).Decode(&notice) != nil {
			http.Error(w, request.URL.Path, http.StatusNotFound)
			return
		}
		box.mu.Lock()
		defer box.mu.Unlock()
		box.notices = append(box.notices, notice)
	}))
	t.Cleanup(box.Close)
	return box
}

// expect checks the headlines of the notices that came since the last call.
func (box *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	box.mu.Lock()
	defer box.mu.Unlock()
	if !slices.EqualFunc(box.notices, want, func(notice notify.Notice, want string) bool { return strings.Contains(notice.Text(), want) }) {
		t.Errorf("got the notices %+v, want %q", box.notices, want)
	}
	box.notices = nil
}

func decoded[T any](t *testing.T, output string) (document T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func expectShown(t *testing.T, result labtest.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), text) {
			t.Errorf("no %q in:\n%s", text, result.Stdout)
		}
	}
}

func TestARotationSaysWhy(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 2})
	expectAFleetWithoutKeys(t, l)
	box := openInbox(t)
	rotate := "rotate --yes --id spring --only leaf-certs --notify-format json --notify " + box.URL + webhookSecret

	// The interval holds the run at a known place. From ten minutes on it would be a wait on purpose, and never idle.
	run := startRotator(t, l, strings.Fields(rotate+" --node-interval 9m --reason CHG-1234")...)
	run.await("stage", "of nodes-")
	watch := startRotator(t, l, "status", "--watch")
	watch.await("stage", "replace nodes")
	l.Eventually(time.Minute, func() error {
		status := statusOf(t, l)
		if now := status.Activity; status.Condition != report.IsRunning || now.Done != 1 || now.Total != 2 || now.WaitingFor == "" || status.Runs[0].ExitCode != report.NotEnded {
			return fmt.Errorf("it is %s, at %+v", status.Condition, now)
		}
		return nil
	})
	expectExit(t, l, exitDone, "status --fail-if-idle 1h")
	expectShown(t, expectExit(t, l, exitRefused, "status --fail-if-idle 1ms", "has not advanced"), "1 of 2 nodes", "Waiting for", "CHG-1234", "as arn:aws:")
	expectShown(t, expectExit(t, l, exitDone, "fleet"), "running at stage")

	run.signal(syscall.SIGINT)
	if ran, watched := run.exitCode(), watch.exitCode(); ran != exitInterrupted || watched != exitFailed {
		t.Fatalf("the run exited with %d, and its watcher with %d:\n%s%s", ran, watched, &run.log, &watch.log)
	}
	box.expect(t, "spring has started", "spring WAS INTERRUPTED at stage")
	expectShown(t, expectExit(t, l, exitDone, "inspect"), "is unfinished: interrupted at stage")

	expectExit(t, l, exitRefused, rotate+" --kops /nonexistent", "cannot run kops")
	box.expect(t, "spring WAS REFUSED at stage")
	expectShown(t, expectExit(t, l, exitRefused, "status --watch"), "because a check said no", "cannot run kops", "stopped by a signal")
	expectShown(t, expectExit(t, l, exitRefused, "fleet"), "refused at stage")

	events := filepath.Join(t.TempDir(), "events")
	hook := tempFile(t, "#!/bin/sh\necho $ROTATOR_EVENT >> "+events)
	finished := expectExit(t, l, exitDone, rotate+" --notify-hook --hook "+hook+" --notify "+box.URL+webhookSecret+"-revoked", `--notify number 2 was not told "finished": the answer was 404`)
	box.expect(t, "spring goes on at stage", "spring has finished")
	if heard := strings.Fields(fileContent(t, events)); !slices.Contains(heard, "started") || !slices.Contains(heard, "phase-finished") || heard[len(heard)-1] != "finished" {
		t.Errorf("the hook heard %v", heard)
	}
	expectExit(t, l, exitDone, rotate, "nothing to do")
	box.expect(t)
	expectShown(t, expectExit(t, l, exitDone, "fleet"), "finished")

	next := startRotator(t, l, "rotate", "--yes", "--id", "autumn", "--only", "leaf-certs")
	next.await("stage", "phase")
	next.signal(syscall.SIGINT)
	next.exitCode()
	expectShown(t, expectExit(t, l, exitDone, "history"), "autumn interrupted", "spring finished", "spring: CHG-1234")
	expectExit(t, l, exitUsage, "status --id winter", "autumn", "spring")
	spring := decoded[report.Status](t, l.MustRun("rotator", "status", "--id", "spring", "--evictions", "-o", "json"))
	if spring.State != report.Finished || len(spring.Replaced) != 3 || len(spring.Refusals) != 1 || spring.Evicted == 0 || len(spring.Evictions) != spring.Evicted || len(spring.Gaps) > 0 {
		t.Errorf("the record is %+v", spring)
	}
	expectShown(t, expectExit(t, l, exitDone, "status --id spring --evictions"), "samples/stateful-0", "A later rotation")

	texts := map[string]string{"the output": run.log.String() + finished.Stdout + finished.Stderr}
	for name, data := range storeFiles(t, l) {
		texts[name] = string(data)
	}
	if err := leakIn(texts, []string{webhookSecret}); err != nil {
		t.Error(err)
	}
}
