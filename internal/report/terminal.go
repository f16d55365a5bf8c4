package report

import (
	"slices"
	"strings"
	"time"

	"rotator/internal/text"
	"rotator/internal/words"
)

const (
	terminalRows = 20
	indent       = "  "
	gutter       = "  "
	// Below this width a wrapped last column is harder to read than a row of two lines.
	narrowestWrap = 26
	widestProse   = 100
	timelineCells = 36
)

// terminalPage lays a document out in columns of text.
type terminalPage struct {
	strings.Builder
	screen       text.Screen
	afterHeading bool
}

func (p *terminalPage) print(tone text.Tone, lines ...string) {
	for _, line := range lines {
		p.WriteString(p.screen.Paint(tone, strings.TrimRight(line, " ")) + "\n")
	}
}

func (p *terminalPage) wrapped(tone text.Tone, prefix, content string) {
	p.print(tone, text.Hang(prefix, text.Plain(content), min(p.screen.Width, widestProse))...)
}

// block sets what follows apart, unless it belongs to a heading.
func (p *terminalPage) block() {
	if p.Len() > 0 && !p.afterHeading {
		p.WriteString("\n")
	}
	p.afterHeading = false
}

func (p *terminalPage) title(title string) { p.heading(title) }

func (p *terminalPage) heading(heading string) {
	p.afterHeading = false
	p.block()
	p.wrapped(text.Strong, "", heading)
	p.afterHeading = true
}

func (p *terminalPage) paragraph(tone text.Tone, paragraph string) {
	prefix := when(p.afterHeading, indent)
	p.block()
	p.wrapped(tone, prefix, paragraph)
}

func (p *terminalPage) facts(facts []fact) {
	p.block()
	facts = slices.DeleteFunc(facts, func(f fact) bool { return f.value == "" })
	width := 0
	for _, f := range facts {
		width = max(width, text.Width(f.label))
	}
	for _, f := range facts {
		p.wrapped(text.Normal, indent+text.Pad(f.label, width)+gutter, f.value)
	}
}

func (p *terminalPage) list(items []string) {
	p.block()
	for _, item := range items {
		p.wrapped(text.Normal, indent+"- ", item)
	}
}

func (p *terminalPage) finding(finding Finding) {
	p.block()
	tone, label := text.Caution, "warning: "
	if finding.Blocks {
		tone, label = text.Bad, "blocks: "
	}
	prefix := indent + label
	for _, line := range strings.Split(finding.Message, "\n") {
		p.wrapped(tone, prefix, line)
		prefix = text.Pad("", len(prefix))
	}
	p.columns(indent+indent, subjectTable("", finding.Subjects), false)
	if finding.Hint != "" {
		p.wrapped(text.Normal, indent+"hint: ", finding.Hint)
	}
}

func (p *terminalPage) table(t table) {
	p.block()
	p.columns(indent, t, true)
}

func (p *terminalPage) appendix(string, table) {}

// columns wraps the last column. Where that is not enough, it gives the first a line of its own.
func (p *terminalPage) columns(margin string, t table, headed bool) {
	t, note := t.trimmed(terminalRows)
	if len(t.columns) == 0 {
		return
	}
	var rows [][]string
	if headed {
		rows = append(rows, words.Map(t.columns, strings.ToUpper))
	}
	for _, row := range t.rows {
		rows = append(rows, words.Map(row, text.Plain))
	}
	widths, last := make([]int, len(t.columns)), len(t.columns)-1
	for _, row := range rows {
		for c, cell := range row {
			widths[c] = max(widths[c], text.Width(cell))
		}
	}
	needed := min(widths[last], narrowestWrap)
	for _, row := range rows {
		for _, word := range strings.Fields(row[last]) {
			needed = max(needed, text.Width(word))
		}
	}
	hoisted := 0
	for hoisted < last && len(margin)+hoisted*len(indent)+across(widths[hoisted:last])+needed > p.screen.Width {
		hoisted++
	}

	previous := make([]string, len(t.columns))
	for r, row := range rows {
		tone := text.Tone(when(headed && r == 0, string(text.Faint)))
		prefix, repeats := margin, true
		for c, cell := range row[:last] {
			repeats = repeats && cell == previous[c] && (c == 0 || c < hoisted)
			if c >= hoisted {
				prefix += text.Pad(when(!repeats, cell), widths[c]) + gutter
				continue
			}
			if !repeats && cell != "" {
				p.print(tone, text.Hang(prefix, cell, p.screen.Width)...)
			}
			prefix += indent
		}
		if strings.TrimSpace(prefix+row[last]) != "" {
			p.print(tone, text.Hang(prefix, row[last], p.screen.Width)...)
		}
		previous = row
	}
	if note != "" {
		p.print(text.Faint, margin+note)
	}
}

func across(widths []int) int {
	total := 0
	for _, width := range widths {
		total += width + len(gutter)
	}
	return total
}

func (p *terminalPage) timeline(spans []span) {
	start, end := spans[0].start, spans[0].end
	for _, s := range spans {
		start, end = slices.MinFunc([]time.Time{start, s.start}, time.Time.Compare), slices.MaxFunc([]time.Time{end, s.end}, time.Time.Compare)
	}
	t := table{columns: []string{"phase", "began (UTC)", "took", "when"}, whole: true}
	names := 0
	for _, s := range spans {
		names = max(names, text.Width(s.name))
	}
	cells := max(10, min(timelineCells, p.screen.Width-names-len("  01-02 15:04:05  unfinished    ")))
	cell := func(at time.Time) int {
		return int(float64(cells) * float64(at.Sub(start)) / float64(max(end.Sub(start), 1)))
	}
	for _, s := range spans {
		from := min(cell(s.start), cells-1)
		to := max(cell(s.end), from+1)
		took := text.Span(s.end.Sub(s.start))
		if s.unfinished {
			took = "unfinished"
		}
		t.add(s.name, formatted(s.start, "01-02 15:04:05"), took,
			strings.Repeat(".", from)+strings.Repeat("#", to-from)+strings.Repeat(".", cells-to))
	}
	p.table(t)
}
