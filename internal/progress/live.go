package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
)

const (
	// A command that ends sooner shows no panel at all.
	panelAfter   = time.Second
	narrowestBar = 5
	widestBar    = 30
	waitingLines = 3
)

// live lets events scroll by above a panel that it redraws. It never hides
// the cursor, so a run that is killed leaves the terminal as it was.
type live struct {
	w      io.Writer
	screen func() text.Screen // asked each time, because windows are resized
	drawn  []string
}

func (l *live) record(e event, at position) {
	screen := l.screen()
	tone, prefix, message := text.Normal, time.Now().Format(time.TimeOnly)+" ", e.message
	switch e.kind {
	case began:
		return
	case phased:
		tone = text.Strong
	case warned:
		tone, prefix = text.Caution, prefix+"warning: "
	case informed:
		tone, prefix = text.Faint, prefix+"    "
	case stepped:
		prefix += "  "
	}
	var lines []string
	for _, line := range text.Lines(message) {
		for _, wrapped := range text.Hang(prefix, line, screen.Width-1) {
			lines = append(lines, screen.Paint(tone, wrapped))
		}
		prefix = text.Pad("", len(prefix))
	}
	l.draw(lines, panel(screen, at))
}

func (l *live) tick(at position) {
	if time.Since(at.started) >= panelAfter || at.phases != nil {
		l.draw(nil, panel(l.screen(), at))
	}
}

func (l *live) close() { l.draw(nil, nil) }

func (l *live) draw(above, panel []string) {
	if len(above) == 0 && slices.Equal(panel, l.drawn) {
		return
	}
	var frame strings.Builder
	if len(l.drawn) > 0 {
		// Go up to the panel's first line and erase from there down.
		// The space matters: tmux copies a screen that is erased from its corner into the scrollback.
		fmt.Fprintf(&frame, "\r\x1b[%dA \x1b[J\r", len(l.drawn))
	}
	for _, line := range append(above, panel...) {
		frame.WriteString(line + "\n")
	}
	l.drawn = panel
	_, _ = io.WriteString(l.w, frame.String()) // a rotation goes on without its terminal
}

// panel returns lines that are narrower than the screen: one that wrapped could not be erased.
func panel(screen text.Screen, at position) []string {
	width := screen.Width - 1
	var lines []string
	add := func(tone text.Tone, line string) {
		lines = append(lines, screen.Paint(tone, text.Cut(text.Plain(line), width)))
	}
	if at.phases != nil {
		lines = append(lines, "", phaseLine(screen, at))
	}
	if at.step != "" {
		add(text.Normal, at.step)
	}
	if at.count.total > 0 {
		add(text.Normal, bar(at, width))
	}
	if at.waiting != "" {
		wrapped := text.Wrap(text.Plain(at.waitingText())+" ("+text.Span(time.Since(at.waitingSince))+")", width)
		if len(wrapped) > waitingLines {
			wrapped = append(wrapped[:waitingLines-1], strings.Join(wrapped[waitingLines-1:], " "))
		}
		for _, line := range wrapped {
			add(text.Caution, line)
		}
	}
	add(text.Faint, at.times())
	return lines
}

func phaseLine(screen text.Screen, at position) string {
	var bare, painted []string
	for i, name := range at.phases {
		tone, mark := text.Faint, "[ ] "
		switch {
		case name == at.phase:
			tone, mark = text.Strong, "[>] "
		case i < at.phasesDone:
			tone, mark = text.Good, "[x] "
		}
		bare = append(bare, mark+text.Plain(name))
		painted = append(painted, screen.Paint(tone, bare[i]))
	}
	if line := strings.Join(bare, "  "); text.Width(line) >= screen.Width {
		return text.Cut(line, screen.Width-1)
	}
	return strings.Join(painted, "  ")
}

func bar(at position, width int) string {
	label := " " + at.count.String()
	if left := at.stepLeft(); left >= time.Second {
		label += ", " + text.Span(left) + " to go"
	}
	cells := max(narrowestBar, min(widestBar, width-text.Width(label)-len("[]")))
	filled := max(0, min(cells, cells*at.count.done/at.count.total))
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", cells-filled) + "]" + label
}
