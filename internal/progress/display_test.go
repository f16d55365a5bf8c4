package progress

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rotator/internal/fault"
	"rotator/internal/text"
)

const awkward = "ns/pod\x1b[2J\r\n::error::x"

// largeRoll replaces 1,000 nodes in 100 s, and is then held up for five minutes.
func largeRoll(d *Display) {
	time.Sleep(time.Minute)
	d.Begin([]string{"stage", "promote", "reissue", "distrust", "verify"}, 2, time.Hour)
	d.Phase("reissue")
	d.Step("replace the nodes")
	for done := range 1000 {
		d.Count("nodes", done, 1001)
		d.Waiting(fmt.Sprint("node ", done))
		time.Sleep(100 * time.Millisecond)
	}
	d.Warn("slow: " + awkward)
	d.Waiting("the budget of " + awkward + strings.Repeat(" and another", 50))
	time.Sleep(5 * time.Minute)
	synctest.Wait()
}

func TestPlainLinesAreNeitherSilentNorAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output bytes.Buffer
		previous := time.Now()
		d := New(&output, Auto, "reading the cluster")
		largeRoll(d)
		d.Close()

		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		for _, line := range append(lines, time.Now().UTC().Format(time.RFC3339)) {
			at, err := time.Parse(time.RFC3339, strings.Fields(line)[0])
			if err != nil || at.Sub(previous) > 30*time.Second || strings.ContainsAny(line, "\x1b\r") {
				t.Fatalf("after %v comes %q", previous, line)
			}
			previous = at
		}
		if len(lines) > 80 {
			t.Errorf("%d lines", len(lines))
		}
		for _, want := range []string{"still at work: reading the cluster", "phase 3 of 5: reissue", "999 of 1001 nodes done", "still waiting for the budget", "[reissue] warning: slow"} {
			if !strings.Contains(output.String(), want) {
				t.Errorf("no %q in\n%s", want, &output)
			}
		}
	})
}

func TestJSONLogHasAnObjectOnEveryLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output bytes.Buffer
		d := New(&output, JSON, "")
		largeRoll(d)
		d.Close()
		d.Info("after the end")
		Failure(&output, JSON, fault.Paused.Errorf("paused").WithHint("go on"), 5)

		var entries []entry
		for line := range bytes.Lines(output.Bytes()) {
			var e entry
			if err := json.Unmarshal(line, &e); err != nil || e.Version != 1 || e.Time.IsZero() {
				t.Fatalf("%s: %v", line, err)
			}
			entries = append(entries, e)
		}
		if !slices.ContainsFunc(entries, func(e entry) bool { return e.Level == "warning" && e.Message == "slow: "+awkward }) {
			t.Error("the warning is missing or altered")
		}
		beat, last := entries[len(entries)-2], entries[len(entries)-1]
		if beat.Event != heartbeat || beat.Phase != "reissue" || *beat.Count != (entryCount{"nodes", 999, 1001}) {
			t.Errorf("the last heartbeat is %+v", beat)
		}
		if last.Level != "error" || last.ExitCode != 5 || last.Hint != "go on" {
			t.Errorf("the error is %+v", last)
		}
	})
}

var erase = regexp.MustCompile(`^\r\x1b\[(\d+)A \x1b\[J\r`)

// terminal keeps the lines that a terminal would show.
type terminal struct{ lines []string }

func (s *terminal) Write(frame []byte) (int, error) {
	rest := string(frame)
	if match := erase.FindStringSubmatch(rest); match != nil {
		up, _ := strconv.Atoi(match[1])
		s.lines, rest = s.lines[:len(s.lines)-up], rest[len(match[0]):]
	}
	s.lines = slices.AppendSeq(s.lines, strings.Lines(rest))
	return len(frame), nil
}

func TestLivePanelFitsAndLeavesOnlyTheRecord(t *testing.T) {
	for _, width := range []int{40, 80} {
		synctest.Test(t, func(t *testing.T) {
			shown := &terminal{}
			d := start(&live{w: shown, screen: func() text.Screen { return text.Screen{Terminal: true, Width: width} }}, "reading")
			largeRoll(d)
			d.change(func() {
				for _, line := range shown.lines {
					if text.Width(line) >= width || strings.ContainsAny(line, "\x1b\r") {
						t.Errorf("at %d columns: %q", width, line)
					}
				}
				for _, want := range []string{"[x] promote  [>] reissue", "#.] 999 of 1001 nodes", "waiting for the budget", "7m40s spent, about 53m left"} {
					if all := strings.Join(shown.lines, ""); !strings.Contains(all, want) || len(shown.lines) > 14 {
						t.Errorf("want %q, in a few lines:\n%s", want, all)
					}
				}
			})
			d.Close()
			if all := strings.Join(shown.lines, ""); strings.Contains(all, "spent") || !strings.Contains(all, "warning: slow") {
				t.Errorf("left behind:\n%s", all)
			}
		})
	}
}

func TestTimeLeftFollowsTheMeasuredPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := New(&bytes.Buffer{}, Plain, "")
		defer d.Close()
		d.Begin([]string{"stage"}, 0, time.Minute)
		d.Count("nodes", 50, 100) // resumed
		time.Sleep(10 * time.Minute)
		d.Count("nodes", 60, 100)
		d.change(func() {
			if got := d.now.times(); got != "10m spent, about 40m left" {
				t.Error(got)
			}
		})
	})
}
