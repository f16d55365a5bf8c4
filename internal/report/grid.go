package report

import (
	"strings"

	"rotator/internal/text"
)

// Below this width a wrapped last column is harder to read than a row of two lines.
const narrowestWrap = 26

// grid fits a table to a screen. Its last column wraps. Where that is not enough,
// the first columns are hoisted: each gets a line of its own, as in an outline.
type grid struct {
	margin      string
	screenWidth int
	widths      []int // of each column's widest cell
	hoisted     int
}

func fitGrid(rows [][]string, margin string, screenWidth int) grid {
	g := grid{margin: margin, screenWidth: screenWidth, widths: make([]int, len(rows[0]))}
	last, longestWord := len(g.widths)-1, 0
	for _, row := range rows {
		for c, cell := range row {
			g.widths[c] = max(g.widths[c], text.Width(cell))
		}
		for word := range strings.FieldsSeq(row[last]) {
			longestWord = max(longestWord, text.Width(word))
		}
	}
	needed := max(min(g.widths[last], narrowestWrap), longestWord)
	for g.hoisted < last && g.roomForLast() < needed {
		g.hoisted++
	}
	return g
}

func (g grid) roomForLast() int {
	return g.screenWidth - len(g.margin) - g.hoisted*len(indent) - across(g.widths[g.hoisted:len(g.widths)-1])
}

// lines leaves out the first cell, and the hoisted ones, as far as they repeat the row above.
func (g grid) lines(row, above []string) []string {
	var lines []string
	last, prefix, repeats := len(row)-1, g.margin, true
	for c, cell := range row[:last] {
		hoisted := c < g.hoisted
		repeats = repeats && cell == above[c] && (c == 0 || hoisted)
		if repeats {
			cell = ""
		}
		if !hoisted {
			prefix += text.Pad(cell, g.widths[c]) + gutter
			continue
		}
		if cell != "" {
			lines = append(lines, text.Hang(prefix, cell, g.screenWidth)...)
		}
		prefix += indent
	}
	if strings.TrimSpace(prefix+row[last]) != "" {
		lines = append(lines, text.Hang(prefix, row[last], g.screenWidth)...)
	}
	return lines
}

// across is the width of columns, each with its gutter.
func across(widths []int) int {
	total := 0
	for _, width := range widths {
		total += width + len(gutter)
	}
	return total
}
