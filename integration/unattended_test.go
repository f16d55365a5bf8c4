package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rotator/integration/lab/labtest"
	labreport "rotator/integration/lab/report"
	"rotator/internal/notify"
	"rotator/internal/report"
)

// noticeBoard is a server for --notify.
type noticeBoard struct {
	mu      sync.Mutex
	notices []notify.Notice
}

func (b *noticeBoard) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var notice notify.Notice
	if err := json.NewDecoder(request.Body).Decode(&notice); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices = append(b.notices, notice)
}

// expect checks the events since it was last called.
func (b *noticeBoard) expect(t *testing.T, want ...notify.Event) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	var got []notify.Event
	for _, notice := range b.notices {
		got = append(got, notice.Event)
		if (notice.Event == notify.Waiting || notice.Event == notify.Stopped) && !notice.Planned {
			t.Errorf("this was planned: %+v", notice)
		}
	}
	if b.notices = nil; !slices.Equal(got, want) {
		t.Errorf("the server heard %q, want %q", got, want)
	}
}

func windowFlag(opens, closes time.Time) string {
	return " --window " + opens.UTC().Format(time.TimeOnly) + "-" + closes.UTC().Format(time.TimeOnly)
}

func reportOf[T any](t *testing.T, l *labtest.Lab, command string) (document T) {
	t.Helper()
	if err := json.Unmarshal([]byte(l.MustRun("rotator", command, "-o", "json")), &document); err != nil {
		t.Fatal(err)
	}
	return document
}

// The lab's clock cannot be moved, so each night's job is given its windows anew. The model has windows that really close.
func TestANightlyJobKeepsAClusterFresh(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, labtest.Options{Nodes: 2})
	board := &noticeBoard{}
	server := httptest.NewServer(board)
	defer server.Close()
	job := "rotate --yes --when-due --boot-time 10s --notify-format json --notify " + server.URL
	due := job + " --fail-within 500d" // machines' certificates last about 455 days
	in := func(d time.Duration) time.Time { return time.Now().Add(d) }

	expectExit(t, l, exitDone, job+" --fail-within 30d", "no rotation is due")
	expectExit(t, l, exitUsage, "rotate --yes --hold-group nodes-us-east-1x", "unknown instance group")
	expectExit(t, l, exitPaused, due+" --timeout 30m"+windowFlag(in(time.Hour), in(2*time.Hour)), "--timeout comes before the window")
	if status := statusOf(t, l); status.State != report.NeverRotated {
		t.Fatalf("before the first window the rotation is %s", status.State)
	}
	board.expect(t, notify.Stopped)
	l.Reset()

	// The first window, with a group held.
	expectExit(t, l, exitPaused, due+" --hold-group nodes-us-east-1b"+windowFlag(in(-time.Minute), in(time.Hour)), "held back: nodes-us-east-1b")
	expectReplaced(t, l, labreport.Replaced{Masters: 2, Nodes: 1})
	board.expect(t, notify.Started, notify.Stopped)

	// The group is let go, but too late for that window. Someone pauses the run while it waits.
	opens := in(time.Hour).Truncate(time.Second)
	waiting := startRotator(t, l, strings.Fields(due+windowFlag(in(-time.Hour), in(15*time.Second))+windowFlag(opens, in(2*time.Hour)))...)
	l.Eventually(2*time.Minute, func() error {
		if status := statusOf(t, l); status.Condition != report.IsWaiting || !status.Activity.Until.Equal(opens) {
			return fmt.Errorf("the rotation is %s: %+v", status.Condition, status.Activity)
		}
		return nil
	})
	expectExit(t, l, exitDone, "pause --reason INC-2041")
	if code := waiting.exitCode(); code != exitPaused || !strings.Contains(waiting.log.String(), "INC-2041") {
		t.Fatalf("the waiting run exited with %d:\n%s", code, &waiting.log)
	}
	board.expect(t, notify.Started, notify.Waiting, notify.Stopped)
	expectExit(t, l, exitPaused, due, "INC-2041", "rotator resume")
	if status := statusOf(t, l); status.Condition != report.IsPaused || status.Pause == nil || status.Pause.Reason != "INC-2041" {
		t.Errorf("the rotation is %s, with the pause %+v", status.Condition, status.Pause)
	}
	expectReplaced(t, l, labreport.Replaced{Masters: 2, Nodes: 1})
	board.expect(t, notify.Stopped)

	// The second window.
	expectExit(t, l, exitDone, "resume")
	expectExit(t, l, exitDone, due+" --soak 10s"+windowFlag(in(-time.Minute), in(time.Hour)), "the end of the soak")
	expectNoRefusals(t, l, labreport.Replaced{Masters: 3, Nodes: 2})
	board.expect(t, notify.Started, notify.Waiting, notify.Finished)

	// The night after.
	expectExit(t, l, exitDone, due, "no rotation is due", "put off")
	board.expect(t)
	history := reportOf[report.History](t, l, "history").Rotations
	if len(history) != 1 || !strings.HasPrefix(history[0].ID, "auto-") || history[0].Condition != report.IsFinished || history[0].Runs != 3 {
		t.Fatalf("the history is %+v", history)
	}
	if rows := reportOf[report.Fleet](t, l, "fleet").Clusters; len(rows) != 1 || rows[0].Rotation.RotationID != history[0].ID || rows[0].Rotation.Condition != report.IsFinished {
		t.Errorf("the fleet is %+v", rows)
	}
}
