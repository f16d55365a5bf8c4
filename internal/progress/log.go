package progress

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
)

const (
	logVersion = 1
	// longestSilence stays well below the 30 s that is promised.
	longestSilence = 20 * time.Second
	// Counts and reasons can change many times a second in a large roll.
	repeatAfter = 5 * time.Second
	// A wait that ends sooner gets no line.
	briefWait = 2 * time.Second
)

// log writes a line for each event, and never takes one back.
type log struct {
	w      io.Writer
	encode func(event, position) []byte

	// What was last written, and when.
	lastLine    time.Time
	lastCount   time.Time
	lastWaiting time.Time
	count       count
	waiting     string
}

func newLog(w io.Writer, format Format) *log {
	l := &log{w: w, encode: plainLine, lastLine: time.Now()}
	if format == JSON {
		l.encode = func(e event, at position) []byte { return entryOf(e, at).line() }
	}
	return l
}

func (l *log) record(e event, at position) {
	if e.kind == stepped {
		l.count, l.waiting, l.lastCount = count{}, "", time.Time{}
	}
	l.lastLine = time.Now()
	_, _ = l.w.Write(l.encode(e, at)) // a rotation goes on without its log
}

func (l *log) tick(at position) {
	newCount, complete := at.count != l.count && at.count.total > 0, at.count.done == at.count.total
	if newCount && (complete || time.Since(l.lastCount) >= repeatAfter) {
		l.count, l.lastCount = at.count, time.Now()
		l.record(event{counted, at.count.String() + " done"}, at)
	}
	newWait := at.waiting != l.waiting && at.waiting != "" && time.Since(at.waitingSince) >= briefWait
	if newWait && time.Since(l.lastWaiting) >= repeatAfter {
		l.waiting, l.lastWaiting = at.waiting, time.Now()
		l.record(event{waited, at.waitingText()}, at)
	}
	if time.Since(l.lastLine) >= longestSilence {
		l.record(event{heartbeat, summary(at)}, at)
	}
}

func (l *log) close() {}

func summary(at position) string {
	parts := []string{"still at work"}
	switch {
	case at.waiting != "":
		parts[0] = "still " + at.waitingText()
	case at.step != "":
		parts[0] += ": " + at.step
	}
	if at.count.total > 0 {
		parts = append(parts, at.count.String()+" done")
	}
	return strings.Join(append(parts, at.times()), "; ")
}

// plainLine starts every line with the time, so that no name can pose as a CI system's command.
func plainLine(e event, at position) []byte {
	prefix := time.Now().UTC().Format(time.RFC3339) + " "
	if at.phase != "" && e.kind != phased {
		prefix += "[" + text.Plain(at.phase) + "] "
	}
	if e.kind == warned {
		prefix += "warning: "
	} else if !slices.Contains([]string{began, phased, stepped}, e.kind) && at.phase != "" {
		prefix += "  "
	}
	var lines []byte
	for _, line := range text.Lines(e.message) {
		lines = fmt.Appendf(lines, "%s%s\n", prefix, line)
	}
	return lines
}

// entry is one line of a JSON log.
type entry struct {
	Version     int         `json:"version"`
	Time        time.Time   `json:"time"`
	Level       string      `json:"level"`
	Event       string      `json:"event"`
	Message     string      `json:"message"`
	Phase       string      `json:"phase,omitempty"`
	Step        string      `json:"step,omitempty"`
	Count       *entryCount `json:"count,omitempty"`
	Waiting     string      `json:"waiting,omitempty"`
	SecondsLeft int         `json:"secondsLeft,omitempty"`
	Hint        string      `json:"hint,omitempty"`
	ExitCode    int         `json:"exitCode,omitempty"`
}

type entryCount struct {
	Of    string `json:"of"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
}

func entryOf(e event, at position) entry {
	line := entry{
		Level: "info", Event: e.kind, Message: e.message,
		Phase: at.phase, Step: at.step, Waiting: at.waiting, SecondsLeft: int(at.left().Seconds()),
	}
	if e.kind == warned {
		line.Level = "warning"
	}
	if at.count.total > 0 {
		line.Count = &entryCount{at.count.noun, at.count.done, at.count.total}
	}
	return line
}

func (e entry) line() []byte {
	e.Version, e.Time = logVersion, time.Now().UTC().Truncate(time.Millisecond)
	encoded, _ := json.Marshal(e) // strings, numbers and the present time always encode
	return append(text.PlainJSON(encoded), '\n')
}
