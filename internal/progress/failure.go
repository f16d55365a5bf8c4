package progress

import (
	"fmt"
	"io"
	"math"
	"strings"

	"rotator/internal/fault"
	"rotator/internal/text"
)

// Failure prints the error that ends a command, and its hint.
func Failure(w io.Writer, format Format, err error, exitCode int) {
	hint := fault.HintOf(err)
	if format == JSON {
		_, _ = w.Write(entry{Level: "error", Event: failed, Message: err.Error(), Hint: hint, ExitCode: exitCode}.line())
		return
	}
	screen := text.ScreenOf(w)
	if !screen.Terminal {
		screen.Width = math.MaxInt // a log is searched by whole messages
	}
	labelled(w, screen, text.Bad, "rotator:", err.Error())
	if hint != "" {
		labelled(w, screen, text.Strong, "hint:", hint)
	}
}

// labelled indents every line after the first, and keeps a deeper indentation that the message has.
func labelled(w io.Writer, screen text.Screen, tone text.Tone, label, message string) {
	const hang = "  "
	wrap := func(indent, content string) string {
		lines := text.Wrap(content, screen.Width-len(indent)-len(hang))
		return indent + strings.Join(lines, "\n"+indent+hang)
	}
	lines := text.Lines(label + " " + message)
	fmt.Fprintln(w, screen.Paint(tone, label)+strings.TrimPrefix(wrap("", lines[0]), label))
	for _, line := range lines[1:] {
		content := strings.TrimLeft(line, " ")
		indent := text.Pad(hang, len(line)-len(content))
		fmt.Fprintln(w, strings.TrimRight(wrap(indent, content), " "))
	}
}
