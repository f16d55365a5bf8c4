// Package text makes any string safe to print, and fits it to a terminal.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Plain spells out whatever a terminal would obey or hide, such as an escape
// sequence, a line break or a change of writing direction.
func Plain(s string) string {
	var plain strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			plain.WriteRune(r)
		} else {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return plain.String()
}

// Lines splits a message of several lines, and makes each Plain.
func Lines(message string) []string {
	lines := strings.Split(strings.TrimRight(message, "\n"), "\n")
	for i, line := range lines {
		lines[i] = Plain(strings.ReplaceAll(line, "\t", "  "))
	}
	return lines
}

// PlainJSON escapes the characters that JSON allows in a string but a terminal would obey.
func PlainJSON(encoded []byte) []byte {
	var plain []byte
	for _, r := range string(encoded) {
		// The encoder has escaped what is below DEL, and one \u holds only 16 bits.
		if r >= 0x7f && r <= 0xffff && !unicode.IsGraphic(r) {
			plain = fmt.Appendf(plain, `\u%04x`, r)
		} else {
			plain = utf8.AppendRune(plain, r)
		}
	}
	return plain
}

// Width is the number of columns that s takes.
func Width(s string) int { return uniseg.StringWidth(s) }

// Pad fills s with spaces up to a width.
func Pad(s string, width int) string { return s + strings.Repeat(" ", max(0, width-Width(s))) }

// Cut shortens s to a width, and marks the cut.
func Cut(s string, width int) string {
	const mark = "..."
	if Width(s) <= width {
		return s
	}
	if width < len(mark) {
		return mark[:max(0, width)]
	}
	kept, room := "", width-len(mark)
	for graphemes := uniseg.NewGraphemes(s); graphemes.Next() && graphemes.Width() <= room; {
		kept += graphemes.Str()
		room -= graphemes.Width()
	}
	return kept + mark
}

// Wrap breaks s between words. A word wider than a line stays whole, so that a name can be copied.
func Wrap(s string, width int) []string {
	if Width(s) <= width {
		return []string{s}
	}
	lines := []string{""}
	for _, word := range strings.Fields(s) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case Width(*last)+1+Width(word) <= width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// Hang wraps s after a prefix, and indents the later lines as far.
func Hang(prefix, s string, width int) []string {
	lines := Wrap(s, width-Width(prefix))
	for i := range lines {
		lines[i] = strings.TrimRight(prefix+lines[i], " ")
		prefix = Pad("", Width(prefix))
	}
	return lines
}

// Day and Year are the units in which credentials age.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

// Span gives a duration in its two largest units, such as 4m10s or 9y120d.
func Span(d time.Duration) string {
	d = d.Abs().Round(time.Second)
	switch {
	case d >= 2*Year:
		return twoUnits(d, Year, "y", Day, "d")
	case d >= 2*Day:
		return fmt.Sprintf("%dd", d/Day)
	case d >= time.Hour:
		return twoUnits(d, time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return twoUnits(d, time.Minute, "m", time.Second, "s")
	}
	return d.String()
}

func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	if rest := d % large / small; rest > 0 {
		return fmt.Sprintf("%d%s%d%s", d/large, largeName, rest, smallName)
	}
	return fmt.Sprintf("%d%s", d/large, largeName)
}
